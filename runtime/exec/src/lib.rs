//! Runnel's runtime: devices, buffers, streams, and the executables that run on them.
//!
//! It links no compiler. A back end gives it [`Code`], usually a [`Program`] that has been loaded
//! as [`NativeCode`], and [`Runtime::load`] makes an [`Executable`] of that. The example `run_rnl`
//! shows the whole path from an `.rnl` file to results.

mod allocator;
mod block;
mod buffer;
mod code;
mod container;
mod custom;
mod device;
mod error;
mod executable;
mod future;
mod instruction;
mod launch;
mod layout;
mod library;
mod loader;
mod machine;
mod memory;
mod monitor;
mod native;
mod package;
mod pool;
mod process;
mod profile;
pub mod program;
mod redzone;
pub mod relay;
mod remote;
mod reuse;
mod runtime;
mod stream;
mod system;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use allocator::{Allocator, PoolingAllocator, RedzoneAllocator, Usage};
pub use block::Block;
pub use buffer::Buffer;
pub use code::{Code, Run};
pub use container::{Container, FormatError};
pub use device::Device;
pub use error::Error;
pub use executable::{Executable, Execution, Report, RunOptions};
pub use future::Future;
pub use layout::Layout;
pub use memory::Memory;
pub use monitor::Monitor;
pub use native::NativeCode;
pub use package::Package;
pub use pool::MAX_THREADS;
pub use process::Process;
pub use profile::{KernelProfile, Profile};
pub use program::Program;
pub use remote::{DeviceBuffer, RemoteMemory};
pub use runnel_library::{CustomCall, CustomCalls};
pub use runnel_tensor::{Bytes, ParseBytesError};
pub use runtime::{Grid, Placement, Runtime};
pub use system::{machine_memory, processor_identity};

/// The stack of each thread that runs code. Only the part that is used takes memory.
const STACK_BYTES: usize = 64 << 20;

/// Locks `mutex` even if a holder has panicked: a failed run must not take the runtime with it,
/// and no lock here is held across a change that could be left half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
