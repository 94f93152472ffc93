//! What a back end is, the interpreter as one, and how a program is spread over devices.

mod calls;
mod collectives;
mod extensions;
mod interpreter;
mod partition;

use std::sync::Arc;

use runnel_core::{Diagnostic, Module, Type};
use runnel_exec::{Code, Program};

pub use calls::{bind_calls, call_target};
pub use collectives::{expand_collectives, expand_run_parallel, run_parallel_grid};
pub use extensions::{ExtensionError, Extensions};
pub use interpreter::InterpreterBackend;
pub use partition::{Shardings, partition, partition_pass};

/// Receives each text that a back end makes on its way to code, with the end of a file name for it.
pub type Observer<'a> = &'a mut dyn FnMut(&str, &str);

/// The last stage of the pipeline.
pub trait Backend {
    /// Turns the function `entry` of a module that has been through the passes into code.
    fn compile(
        &self,
        module: Module,
        entry: &str,
        observer: Option<Observer<'_>>,
    ) -> Result<Compiled, Diagnostic>;
}

/// What a back end makes.
pub enum Compiled {
    /// Machine code, which can be stored, and may be for another processor.
    Program(Box<Program>),
    /// Something that runs only in this process.
    Code(Arc<dyn Code>),
}

/// The types of the buffers that stand for `types`: tuples are flattened and tokens are dropped.
pub fn flatten(types: &[Type]) -> Vec<Type> {
    let leaves = types.iter().flat_map(|ty| match ty {
        Type::Tuple(items) => flatten(items),
        Type::Token => Vec::new(),
        _ => vec![ty.clone()],
    });
    leaves.collect()
}
