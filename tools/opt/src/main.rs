//! `runnel-opt`, with all of Runnel's dialects and passes.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: runnel_io::WatchedAllocator = runnel_io::WatchedAllocator;

fn main() -> ExitCode {
    let command = || runnel_opt::main(runnel_opt::registry(), runnel_opt::passes());
    runnel_io::run_command(command, "raise ulimit -v")
}
