//! `runnel explain`.

use clap::{Args, ValueEnum};
use runnel::{Client, Error, Flags, Result};

use crate::inputs::Inputs;
use crate::{Gradient, Subject, print};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A screenful, for people
    Text,
    /// Everything, for programs
    Json,
}

#[derive(Args)]
#[command(after_help = "Inputs are needed only to fix dynamic shapes.

Example:
  runnel explain f.mlir --memory-limit 256MiB")]
pub struct Explain {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    gradient: Gradient,
    /// The form of the answer
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    #[command(flatten)]
    samples: Inputs,
    #[command(flatten)]
    flags: Flags,
}

impl Explain {
    pub fn execute(&self) -> Result<()> {
        let (program, mut options) = self.subject.open(&self.flags)?;
        let module = program.module()?;
        self.samples.sample(&module, &mut options)?;
        let client = self.flags.client_options(1)?;
        let module = self.gradient.of(module, &options, &client)?;
        let explanation = Client::new(client).explain(&module, &options)?;
        match self.format {
            Format::Text => print(explanation),
            Format::Json => {
                let json = serde_json::to_string_pretty(&explanation);
                print(json.map_err(|error| Error::Internal(error.to_string()))? + "\n")
            }
        }
    }
}
