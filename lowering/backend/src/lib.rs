//! What a caller adds from outside, the interpreter as a back end, and how a program is spread
//! over devices.

mod backend;
mod calls;
mod collectives;
mod extensions;
mod interpreter;
mod kind;
mod partition;
mod placement;
mod plugin;

use runnel_core::Type;

pub use backend::{Backend, DeviceFunction, memory_of};
pub use calls::{bind_calls, call_target};
pub use collectives::{expand_collectives, expand_run_parallel, run_parallel_grid};
pub use extensions::{ExtensionError, Extensions};
pub use interpreter::InterpreterBackend;
pub use kind::{BackendKind, BackendName};
pub use partition::{Shardings, partition, partition_pass};
pub use placement::{Route, Slot, place};

/// The types of the buffers that stand for `types`: tuples are flattened and tokens are dropped.
pub fn flatten(types: &[Type]) -> Vec<Type> {
    let leaves = types.iter().flat_map(|ty| match ty {
        Type::Tuple(items) => flatten(items),
        Type::Token => Vec::new(),
        _ => vec![ty.clone()],
    });
    leaves.collect()
}
