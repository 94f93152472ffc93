//! `runnel-opt`, with all of Runnel's dialects and passes.

use std::process::ExitCode;

fn main() -> ExitCode {
    runnel_opt::main(runnel_opt::registry(), runnel_opt::passes())
}
