//! `runnel explain`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use runnel::{Client, Error, Flags, Result};

use crate::{Subject, inputs, print};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A screenful, for people
    Text,
    /// Everything, for programs
    Json,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    subject: Subject,
    /// The form of the answer
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// A sample input, whose shape fixes a dynamic one; give all, in argument order
    #[arg(long, value_name = "X.npy")]
    input: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl Explain {
    pub fn execute(&self) -> Result<()> {
        let (program, mut options) = self.subject.open(&self.flags)?;
        let module = program.module()?;
        if !self.input.is_empty() {
            inputs::open(&self.input, &module, &mut options, false)?;
        }
        let explanation = Client::new(self.flags.client_options(1)?).explain(&module, &options)?;
        match self.format {
            Format::Text => print(explanation),
            Format::Json => {
                let json = serde_json::to_string_pretty(&explanation);
                print(json.map_err(|error| Error::Internal(error.to_string()))? + "\n")
            }
        }
    }
}
