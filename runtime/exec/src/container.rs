//! The envelope of every stored file: what it is, its format's version, and a checksum.
//!
//! | Bytes | Content |
//! | --- | --- |
//! | 8 | The magic number |
//! | 4 | The version, little-endian |
//! | 32 | The SHA-256 of everything else in the file |
//! | rest | The value, in postcard's encoding |

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

const CHECKSUM: std::ops::Range<usize> = 12..44;

/// A kind of stored file.
#[derive(Clone, Copy, Debug)]
pub struct Container {
    /// What users call it.
    pub name: &'static str,
    /// Its first bytes.
    pub magic: [u8; 8],
    /// The newest version, which is the one that is written.
    pub version: u32,
}

/// Why a stored file is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// It is some other kind of file.
    #[error("this is not a {0}")]
    WrongKind(&'static str),
    /// It was cut short or changed after it was written.
    #[error("this {0} is truncated or has been altered")]
    Damaged(&'static str),
    /// A later release wrote it.
    #[error("this {name} has format version {found}, and this release reads up to {known}")]
    #[non_exhaustive]
    TooNew {
        /// The kind of file.
        name: &'static str,
        /// Its version.
        found: u32,
        /// The newest version that this release knows.
        known: u32,
    },
}

fn checksum(file: &[u8]) -> [u8; 32] {
    let header = Sha256::new().chain_update(&file[..CHECKSUM.start]);
    header.chain_update(&file[CHECKSUM.end..]).finalize().into()
}

impl Container {
    /// Whether `file` claims to be of this kind.
    pub fn recognises(&self, file: &[u8]) -> bool {
        file.starts_with(&self.magic)
    }

    /// The file that holds `value`, whose sequences must know their lengths.
    pub fn encode(&self, value: &impl Serialize) -> Vec<u8> {
        let header = [&self.magic[..], &self.version.to_le_bytes(), &[0; 32]].concat();
        let mut file = postcard::to_extend(value, header).expect("stored values are plain data");
        let checksum = checksum(&file);
        file[CHECKSUM].copy_from_slice(&checksum);
        file
    }

    /// The value in `file`. Nothing is decoded until the version and checksum have been checked.
    pub fn decode<T: DeserializeOwned>(&self, file: &[u8]) -> Result<T, FormatError> {
        let damaged = FormatError::Damaged(self.name);
        if !self.recognises(file) && !self.magic.starts_with(file) {
            return Err(FormatError::WrongKind(self.name));
        }
        let Some(&[a, b, c, d, ..]) = file.get(self.magic.len()..CHECKSUM.end) else {
            return Err(damaged);
        };
        let found = u32::from_le_bytes([a, b, c, d]);
        if found > self.version {
            return Err(FormatError::TooNew { name: self.name, found, known: self.version });
        }
        if file[CHECKSUM] != checksum(file) {
            return Err(damaged);
        }
        postcard::from_bytes(&file[CHECKSUM.end..]).map_err(|_| damaged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTE: Container = Container { name: "note", magic: *b"NOTENOTE", version: 1 };

    #[test]
    fn every_truncation_and_every_flipped_bit_is_refused() {
        let file = NOTE.encode(&"some text");
        assert_eq!(NOTE.decode::<String>(&file).unwrap(), "some text");
        for length in 0..file.len() {
            assert_eq!(NOTE.decode::<String>(&file[..length]), Err(FormatError::Damaged("note")));
        }
        for bit in 0..file.len() * 8 {
            let mut altered = file.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert!(NOTE.decode::<String>(&altered).is_err());
        }
    }

    #[test]
    fn a_newer_format_is_refused_by_its_version() {
        let file = Container { version: 2, ..NOTE }.encode(&"some text");
        let expected = FormatError::TooNew { name: "note", found: 2, known: 1 };
        assert_eq!(NOTE.decode::<String>(&file), Err(expected));
    }
}
