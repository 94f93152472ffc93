//! Generates machine code for a plan, through MLIR and LLVM.
//!
//! This is the only crate that links MLIR. It takes the plan's loop nests and register tiles as
//! they are, and gives the runtime object files and a list of steps.

mod emit;
mod llvm;
mod loops;
mod mlir;
mod objects;
mod prepare;
mod processor;
mod reducers;
mod sharing;
mod steps;
mod toolchain;
mod top;

use runnel_core::{Diagnostic, Module};
use runnel_ein::FloatMode;
use runnel_exec::program::{Program, Target};

pub use llvm::version as llvm_version;
pub use processor::{Processor, UnknownProcessor};

/// How to generate code.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The processor that will run it.
    pub processor: Processor,
    /// How accurate the elementary functions must be.
    pub float: FloatMode,
    /// How many threads may compile. The code does not depend on it.
    pub threads: usize,
}

impl Options {
    /// Options for a processor and a float mode, compiling on one thread.
    pub fn new(processor: Processor, float: FloatMode) -> Self {
        Self { processor, float, threads: 1 }
    }
}

/// A failure inside the tools that generate code, which no input should cause.
#[derive(Debug, thiserror::Error)]
enum CodegenError {
    #[error("MLIR refused the generated code: {0}")]
    Mlir(String),
    #[error("LLVM failed: {0}")]
    Llvm(String),
    #[error("could not start a thread to compile on: {0}")]
    Thread(std::io::Error),
}

/// Receives the text of each stage of code generation, after the end of a file name for it.
pub type Observer<'a> = &'a mut dyn FnMut(&str, &str);

/// Compiles the function `entry` of a verified plan.
pub fn compile(
    module: &Module,
    entry: &str,
    options: &Options,
    mut observer: Option<Observer>,
) -> Result<Program, Diagnostic> {
    let missing =
        || Diagnostic::new(&module.location, format!("the module has no function @{entry}"));
    let function = module.function(entry).ok_or_else(missing)?;
    let located = |message: String| Diagnostic::new(&function.op().location, message);
    if !cfg!(target_arch = "x86_64") {
        return Err(located("the CPU back end runs only on x86-64; use the interpreter".into()));
    }
    let steps::Translation { mut program, functions } =
        steps::translate(module, function, options)?;
    let mut called: Vec<usize> = program.kernels.iter().map(|kernel| kernel.object).collect();
    called.sort_unstable();
    called.dedup();
    let objects = objects::compile(&functions, called, options, observer.is_some());
    let mut homes = vec![0; functions.len()];
    for object in objects.map_err(|error| located(error.to_string()))? {
        object.functions.iter().for_each(|&function| homes[function] = program.objects.len());
        program.objects.push(object.bytes);
        if let Some(observer) = &mut observer {
            object.stages.iter().for_each(|(suffix, text)| observer(suffix, text));
        }
    }
    for kernel in &mut program.kernels {
        kernel.symbol = objects::symbol(kernel.object);
        kernel.object = homes[kernel.object];
    }
    let Processor { name, features } = options.processor.clone();
    program.target = Target { cpu: name, features };
    Ok(program)
}
