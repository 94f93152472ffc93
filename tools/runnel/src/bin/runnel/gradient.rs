//! `--grad`.

use clap::Args;
use runnel::{ClientOptions, Module, Options, Result};

#[derive(Args)]
pub struct Gradient {
    /// In place of the program's one scalar result, give its gradient by each float argument
    #[arg(long)]
    pub grad: bool,
}

impl Gradient {
    /// The module to use. `options` must already have the types of any dynamic inputs.
    pub fn of(&self, module: Module, options: &Options, client: &ClientOptions) -> Result<Module> {
        if self.grad { module.grad(options, &client.extensions) } else { Ok(module) }
    }
}
