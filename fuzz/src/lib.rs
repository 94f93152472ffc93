//! What the targets share.

use runnel::Module;
use sha2::{Digest, Sha256};

/// Reads a program. An error must render, and what is accepted must print as text that is too.
pub fn read_program(bytes: &[u8]) {
    match Module::parse("input", bytes) {
        Ok(module) => {
            if let Err(error) = Module::parse("printed", module.to_string()) {
                panic!("the printed module is refused: {error}");
            }
        }
        Err(error) => drop(error.to_string()),
    }
}

/// A stored file with the right checksum, so that a change to it reaches the decoder.
pub fn with_checksum(file: &[u8]) -> Vec<u8> {
    let (Some(header), Some(value)) = (file.get(..12), file.get(44..)) else { return file.into() };
    let checksum = Sha256::new().chain_update(header).chain_update(value).finalize();
    [header, &checksum, value].concat()
}
