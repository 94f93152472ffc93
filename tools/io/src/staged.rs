//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{FileError, allow_closed_pipe};

/// How the name of a file starts until it is committed.
const DRAFT_PREFIX: &str = ".runnel-draft-";

/// Names of what a process has open, which may be an ordinary file that the shell is filling.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// A file that takes its name, and replaces an older one, only when it is committed.
///
/// Where the file system allows, it has no name at all while it is being written, so that not even
/// a process that is killed leaves a part of it behind.
#[derive(Debug)]
pub struct StagedFile {
    /// The name that the caller gave.
    path: PathBuf,
    /// The same, through any symbolic links.
    target: PathBuf,
    /// The handle, until the file is sealed. Absent for a stream.
    file: Option<File>,
    draft: Option<TempPath>,
}

impl StagedFile {
    /// Starts the file `path`, and gives the handle through which to write it. A pipe, a device or
    /// an open descriptor is not replaced, but written at once. `-` is standard output.
    pub fn create(path: &Path) -> Result<(Self, File), FileError> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| end_of_links(path));
        let mut staged = Self { path: path.into(), target, file: None, draft: None };
        let file = if path.as_os_str() == "-" {
            io::stdout().as_fd().try_clone_to_owned().map(File::from)
        } else if is_stream(path) {
            File::options().append(true).open(path)
        } else {
            staged.open()
        };
        Ok((staged, file.map_err(FileError::at(path))?))
    }

    /// Fails if `path` cannot be created, and leaves no trace either way.
    pub fn check(path: &Path) -> Result<(), FileError> {
        // The reader of a pipe would take its closing for the end of the data.
        if is_stream(path) && !path.is_dir() { Ok(()) } else { Self::create(path).map(drop) }
    }

    /// Writes a whole file.
    pub fn write(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
        let (staged, mut file) = Self::create(path)?;
        allow_closed_pipe(file.write_all(bytes)).map_err(FileError::at(path))?;
        staged.commit()
    }

    /// Whether `path` names a file that was staged, and has not been committed.
    pub fn is_draft(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DRAFT_PREFIX))
    }

    /// Ends the writing. This is the last step that a full disk can fail, and it frees the handle.
    pub fn seal(&mut self) -> Result<(), FileError> {
        let Some(file) = self.file.take() else { return Ok(()) };
        file.sync_data().map_err(FileError::at(&self.path))?;
        if self.draft.is_none() {
            let linked = drafts().make_in(self.folder(), |name| unnamed::link(&file, name));
            self.draft = Some(linked.map_err(FileError::at(&self.path))?.into_temp_path());
        }
        Ok(())
    }

    /// Seals the file, and gives it its name.
    pub fn commit(mut self) -> Result<(), FileError> {
        self.seal()?;
        let renamed = self.draft.map_or(Ok(()), |draft| draft.persist(&self.target));
        renamed.map_err(io::Error::from).map_err(FileError::at(&self.path))
    }

    fn folder(&self) -> &Path {
        self.target.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
    }

    fn open(&mut self) -> io::Result<File> {
        let file = unnamed::create(self.folder()).or_else(|_| self.open_named())?;
        if let Ok(older) = fs::metadata(&self.target) {
            // Some file systems have no permissions to set.
            _ = file.set_permissions(older.permissions());
        }
        self.file = Some(file.try_clone()?);
        Ok(file)
    }

    fn open_named(&mut self) -> io::Result<File> {
        let mut drafts = drafts();
        let draft =
            drafts.permissions(fs::Permissions::from_mode(0o666)).tempfile_in(self.folder());
        // The error's own text would name the draft, which the user has never heard of.
        let (file, draft) = draft.map_err(|error| error.kind())?.into_parts();
        self.draft = Some(draft);
        Ok(file)
    }
}

fn drafts() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX);
    builder
}

/// Where the symbolic links from `path` lead, although nothing is there yet.
fn end_of_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.into()), next).take(MOST_LINKS).last().unwrap_or_default()
}

fn is_stream(path: &Path) -> bool {
    DESCRIPTORS.iter().any(|known| path.starts_with(known))
        || fs::metadata(path).is_ok_and(|existing| !existing.is_file())
}

/// Linux's files without a name.
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, linkat};

    #[cfg(target_os = "linux")]
    pub fn create(folder: &Path) -> io::Result<File> {
        use rustix::fs::{Mode, OFlags, open};
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666))?);
        // Without /proc, it could never be given a name.
        std::fs::metadata(descriptor(&file)).map(|_| file)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, descriptor(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn descriptor(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_file_keeps_its_links_and_its_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let (older, link) = (folder.path().join("older"), folder.path().join("link"));
        fs::write(&older, "old").unwrap();
        fs::set_permissions(&older, fs::Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink("older", &link).unwrap();
        StagedFile::write(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&older).unwrap(), b"new");
        assert_eq!(fs::metadata(&older).unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_link_to_a_file_that_is_still_to_be_made_is_followed() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("new", &link).unwrap();
        StagedFile::write(&link, b"data").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(folder.path().join("new")).unwrap(), b"data");
    }

    #[test]
    fn a_named_draft_is_committed_or_else_removed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result");
        for commit in [false, true] {
            let (path, target) = (path.clone(), path.clone());
            let mut staged = StagedFile { path, target, file: None, draft: None };
            staged.open_named().unwrap().write_all(b"new").unwrap();
            if commit {
                staged.commit().unwrap()
            } else {
                drop(staged)
            }
            assert_eq!(fs::read_dir(&folder).unwrap().count(), usize::from(commit));
        }
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }
}
