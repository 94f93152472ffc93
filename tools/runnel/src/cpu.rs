//! The CPU back end as a stage of the pipeline.

use runnel_core::Module;
use runnel_cpu::{Observer, Processor};
use runnel_exec::Program;
use runnel_schedule::VectorUnit;

use crate::{Error, Options, Result};

pub(crate) struct CpuBackend(runnel_cpu::Options);

impl CpuBackend {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let name = options.target_cpu.as_deref().unwrap_or("native");
        let processor = name.parse::<Processor>().map_err(|it| Error::Options(it.to_string()))?;
        let mut cpu = runnel_cpu::Options::new(processor, options.float);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        cpu.threads = options.threads.unwrap_or_else(cores);
        Ok(Self(cpu))
    }

    pub(crate) fn vector_unit(&self) -> VectorUnit {
        let processor = &self.0.processor;
        VectorUnit { bytes: processor.vector_bytes(), registers: processor.vector_registers() }
    }

    pub(crate) fn compile(
        &self,
        plan: &Module,
        entry: &str,
        observer: Option<Observer<'_>>,
    ) -> Result<Program> {
        Ok(runnel_cpu::compile(plan, entry, &self.0, observer)?)
    }
}
