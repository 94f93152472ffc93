//! Everything that can go wrong.

use std::io;
use std::path::{Path, PathBuf};

use runnel_core::Diagnostic;
use runnel_exec::FormatError;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to compile, load or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A fault in the program, with its place.
    #[error(transparent)]
    Program(#[from] Diagnostic),
    /// A failure of a launch or of a run.
    #[error(transparent)]
    Runtime(#[from] runnel_exec::Error),
    /// An `.rnl` file or a snapshot that cannot be read.
    #[error(transparent)]
    Format(#[from] FormatError),
    /// A custom call, a back end or a plugin that cannot be added.
    #[error(transparent)]
    Extension(#[from] runnel_backend::ExtensionError),
    /// Options that cannot be followed.
    #[error("{0}")]
    Options(String),
    /// A replayed run gave other results.
    #[error("{0}")]
    Mismatch(String),
    /// A file that cannot be read or written.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// The reason.
        source: io::Error,
    },
    /// A fault in Runnel itself.
    #[error("internal error in the compiler: {0}")]
    Internal(String),
}

#[doc(hidden)]
impl From<runnel_io::FileError> for Error {
    fn from(runnel_io::FileError { path, source }: runnel_io::FileError) -> Self {
        Self::File { path, source }
    }
}

impl Error {
    /// Turns an I/O error into one that names `path`.
    #[doc(hidden)]
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { path: path.into(), source }
    }

    /// The message as a tool prints it: `error:` comes after the place, or first if there is none.
    pub fn render(&self) -> String {
        match self {
            Self::Program(_) | Self::Runtime(runnel_exec::Error::Located(_)) => self.to_string(),
            _ => format!("error: {self}"),
        }
    }
}
