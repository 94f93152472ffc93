//! Runs an `.rnl` file with the runtime alone: no parser, no compiler and no LLVM is linked.
//!
//! ```sh
//! runnel compile program.mlir -o program.rnl
//! cargo run -p runnel-exec --example run_rnl -- program.rnl x.npy y.npy
//! ```

use std::error::Error;
use std::fs::{self, File};

use runnel_exec::tensor::npy;
use runnel_exec::{LoadOptions, Package, RunOptions, Runtime};

fn main() -> Result<(), Box<dyn Error>> {
    let mut paths = std::env::args_os().skip(1);
    let program = paths.next().ok_or("usage: run_rnl PROGRAM.rnl [INPUT.npy]...")?;
    let package = Package::from_bytes(&fs::read(program)?)?;
    let executable = Runtime::default().load_package(&package, &LoadOptions::default())?;

    let mut inputs = Vec::new();
    for (index, path) in paths.enumerate() {
        let element = executable.parameters().get(index).map(|ty| ty.element);
        inputs.push(executable.devices()[0].put(npy::read(File::open(path)?, element)?));
    }
    for result in executable.run(&inputs, &RunOptions::default())?.results {
        println!("{:?}", result.to_tensor()?);
    }
    Ok(())
}
