//! `.rnl` files, as the compiler writes and reads them.

use std::sync::Arc;

use runnel_exec::{Package, Program};

use crate::source::Source;
use crate::{Error, Module, Options, Result};

pub(crate) fn package(program: &Program, source: &Source, options: &Options) -> Vec<u8> {
    let (name, bytes) = (source.name.clone(), source.bytes().into_owned());
    Package::new(program, options.grid, name, bytes, options.to_json()).to_bytes()
}

pub(crate) fn makes_no_machine_code(options: &Options) -> Error {
    Error::Options(format!("the {} back end makes no machine code to save", options.backend))
}

/// An `.rnl` file whose version and checksum have been checked.
#[derive(Debug)]
pub struct RnlFile {
    pub(crate) package: Package,
    pub(crate) source: Arc<Source>,
    options: Options,
}

impl RnlFile {
    /// Whether `bytes` start as such a file does.
    pub fn recognises(bytes: &[u8]) -> bool {
        Package::recognises(bytes)
    }

    /// Reads the bytes of a file. None of its code runs.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut package = Package::from_bytes(bytes)?;
        let (name, bytes) = (package.source_name.clone(), std::mem::take(&mut package.source));
        let options = Options::from_json(&package.options)?;
        Ok(Self { package, source: Arc::new(Source::new(name, bytes)), options })
    }

    /// The options that it was compiled with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The module that it was compiled from.
    pub fn module(&self) -> Result<Module> {
        Module::parse(&self.source.name, self.source.bytes())
    }
}
