//! `.rnl` files: compiled code, with what it takes to compile it again.

use serde::{Deserialize, Serialize};

use crate::{Container, CustomCalls, Error, FormatError, Grid, NativeCode, Program};

const FILE: Container = Container { name: "compiled program", magic: *b"\x89RUNNEL\n", version: 1 };

/// Changes whenever the encoding or the meaning of a [`Program`] does. The file around it keeps
/// its version, so that a later release can still find the source.
const PROGRAM_VERSION: u32 = 1;

/// The content of an `.rnl` file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Package {
    /// The name of the source module, for messages.
    pub source_name: String,
    /// The source module.
    #[serde(with = "serde_bytes")]
    pub source: Vec<u8>,
    /// The options that it was compiled with, as JSON.
    pub options: String,
    /// The grid that it was compiled for.
    pub grid: Grid,
    architecture: String,
    program_version: u32,
    #[serde(with = "serde_bytes")]
    program: Vec<u8>,
}

impl Package {
    /// Packs `program` with its origin.
    pub fn new(
        program: &Program,
        grid: Grid,
        source_name: String,
        source: Vec<u8>,
        options: String,
    ) -> Self {
        Self {
            source_name,
            source,
            options,
            grid,
            architecture: std::env::consts::ARCH.into(),
            program_version: PROGRAM_VERSION,
            program: postcard::to_allocvec(program).expect("a program is plain data"),
        }
    }

    /// Whether `file` starts as an `.rnl` file does.
    pub fn recognises(file: &[u8]) -> bool {
        FILE.recognises(file)
    }

    /// The bytes of the file.
    pub fn to_bytes(&self) -> Vec<u8> {
        FILE.encode(self)
    }

    /// Reads a file, and refuses one that is damaged or has a newer format.
    pub fn from_bytes(file: &[u8]) -> Result<Self, FormatError> {
        FILE.decode(file)
    }

    /// Loads the machine code, and finds its custom calls among `calls`. If this release or this
    /// processor cannot run it, the source must be compiled again.
    pub fn load(&self, calls: &CustomCalls) -> Result<NativeCode, Error> {
        if self.program_version != PROGRAM_VERSION {
            return Err(Error::InvalidProgram("another release compiled it".into()));
        }
        if self.architecture != std::env::consts::ARCH {
            return Err(Error::InvalidProgram(format!("it is for {}", self.architecture)));
        }
        let program = postcard::from_bytes(&self.program);
        NativeCode::load(program.map_err(|error| Error::InvalidProgram(error.to_string()))?, calls)
    }
}
