//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result};

/// How the name of a file starts until it is complete.
pub(crate) const DRAFT_PREFIX: &str = ".runnel-draft-";

/// Names of what a process has open, which may be an ordinary file that the shell is filling.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// A file that is written under a temporary name, and removed unless it is committed.
#[derive(Debug)]
pub struct StagedFile {
    path: PathBuf,
    /// Absent for a pipe, a device or an open descriptor, which must not be replaced.
    draft: Option<TempPath>,
}

impl StagedFile {
    /// Starts the file `path`, and gives the handle through which to write it.
    pub fn create(path: &Path) -> Result<(Self, File)> {
        let descriptor = DESCRIPTORS.iter().any(|known| path.starts_with(known));
        if descriptor || fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            let file = File::options().append(true).open(path).map_err(Error::at(path))?;
            return Ok((Self { path: path.into(), draft: None }, file));
        }
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        let mut builder = tempfile::Builder::new();
        builder.prefix(DRAFT_PREFIX).permissions(fs::Permissions::from_mode(0o666));
        // The error's own text would name the draft, which the user has never heard of.
        let draft = builder.tempfile_in(folder.unwrap_or(Path::new(".")));
        let (file, draft) =
            draft.map_err(|error| Error::at(path)(error.kind().into()))?.into_parts();
        Ok((Self { path: path.into(), draft: Some(draft) }, file))
    }

    /// Gives the file its name.
    pub fn commit(self) -> Result<()> {
        let renamed = self.draft.map_or(Ok(()), |draft| draft.persist(&self.path));
        renamed.map_err(io::Error::from).map_err(Error::at(&self.path))
    }

    /// Writes a whole file.
    pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
        let (staged, mut file) = Self::create(path)?;
        file.write_all(bytes).map_err(Error::at(path))?;
        staged.commit()
    }
}
