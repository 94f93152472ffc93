//! Whole files, up to a size.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use runnel_tensor::Bytes;

use crate::FileError;

/// The content of a file, unless it has more than `limit` bytes.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>, FileError> {
    File::open(path).and_then(|file| read_to_end(file, limit)).map_err(FileError::at(path))
}

/// The name for messages and the content of a file on a command line, where `-` is standard input.
pub fn read_argument(path: &Path, limit: usize) -> Result<(String, Vec<u8>), FileError> {
    if path.as_os_str() != "-" {
        return Ok((path.to_string_lossy().into(), read(path, limit)?));
    }
    let (name, input) = ("<stdin>", io::stdin().as_fd().try_clone_to_owned());
    let bytes = input.and_then(|input| read_to_end(input.into(), limit));
    Ok((name.into(), bytes.map_err(FileError::at(name))?))
}

fn read_to_end(file: File, limit: usize) -> io::Result<Vec<u8>> {
    let too_large =
        || io::Error::other(format!("the file is larger than the limit of {}", Bytes(limit)));
    // A pipe has a length of zero, and shows its size only by being read.
    let length = usize::try_from(file.metadata()?.len()).ok().filter(|&length| length <= limit);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length.ok_or_else(too_large)?)?;
    file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(too_large()) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_holds_for_files_and_for_endless_streams() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "four").unwrap();
        assert_eq!(read(file.path(), 4).unwrap(), b"four");
        for path in [file.path(), Path::new("/dev/zero")] {
            assert!(read(path, 3).unwrap_err().to_string().ends_with("the limit of 3 B"));
        }
    }
}
