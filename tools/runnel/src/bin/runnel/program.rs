//! The file that a command is given.

use std::io;
use std::path::Path;

use runnel::ir::limits::MAX_FILE_BYTES;
use runnel::{Client, Error, Executable, Module, Options, Result, RnlFile};

pub enum Program {
    Source(Module),
    Compiled(Box<RnlFile>),
}

/// Turns a fault in a file's content into an error that names the file.
pub fn unreadable<E: ToString>(name: impl AsRef<Path>) -> impl FnOnce(E) -> Error {
    move |error| Error::at(name.as_ref())(io::Error::other(error.to_string()))
}

impl Program {
    pub fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = runnel_io::read_argument(path, MAX_FILE_BYTES)?;
        if RnlFile::recognises(&bytes) || path.extension().is_some_and(|ending| ending == "rnl") {
            let file = RnlFile::from_bytes(&bytes).map_err(unreadable(&name))?;
            return Ok(Self::Compiled(Box::new(file)));
        }
        Module::parse(&name, bytes).map(Self::Source)
    }

    /// The options that hold where no flag is given.
    pub fn options(&self) -> Options {
        match self {
            Self::Source(_) => Options::default(),
            Self::Compiled(file) => file.options().clone(),
        }
    }

    pub fn module(&self) -> Result<Module> {
        match self {
            Self::Source(module) => Ok(module.clone()),
            Self::Compiled(file) => file.module(),
        }
    }

    pub fn load(&self, client: &Client, options: &Options) -> Result<Executable> {
        match self {
            Self::Source(module) => client.compile(module, options),
            Self::Compiled(file) => client.load(file, Some(options)),
        }
    }
}
