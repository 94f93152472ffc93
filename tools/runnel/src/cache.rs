//! Compiled code that is kept, in memory and on disk. Both drop what was used least recently.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use runnel_exec::{Code, Container, Program};
use runnel_io::StagedFile;

use crate::{Error, Result};

/// The most entries in memory. Each holds mappings, of which a process may have only so many.
const MAX_ENTRIES: usize = 1024;

/// Loaded code, with the most recently used last.
pub(crate) struct MemoryCache {
    capacity: usize,
    entries: IndexMap<String, (Arc<dyn Code>, usize)>,
}

impl MemoryCache {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, entries: IndexMap::new() }
    }

    pub(crate) fn get(&mut self, key: &str) -> Option<Arc<dyn Code>> {
        let (index, last) = (self.entries.get_index_of(key)?, self.entries.len() - 1);
        self.entries.move_index(index, last);
        Some(self.entries[last].0.clone())
    }

    pub(crate) fn insert(&mut self, key: String, code: Arc<dyn Code>, bytes: usize) {
        if bytes > self.capacity {
            return;
        }
        self.entries.insert(key, (code, bytes));
        while self.entries.len() > MAX_ENTRIES
            || self.entries.values().map(|(_, bytes)| bytes).sum::<usize>() > self.capacity
        {
            self.entries.shift_remove_index(0);
        }
    }
}

const ENTRY: Container = Container { name: "cache entry", magic: *b"\x89RNLKEEP", version: 1 };
const EXTENSION: &str = "runnel-cache";

/// A draft this old was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

/// A folder with one file for each program, which several processes may share.
pub(crate) struct DiskCache {
    pub(crate) folder: PathBuf,
    pub(crate) capacity: usize,
}

impl DiskCache {
    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(key).with_extension(EXTENSION)
    }

    /// The program under `key`, if there is one. An entry that is damaged is an error.
    pub(crate) fn get(&self, key: &str) -> Result<Option<Program>> {
        let path = self.path(key);
        let Ok(file) = fs::read(&path) else { return Ok(None) };
        let (stored_key, program): (String, Program) = ENTRY.decode(&file)?;
        // The time only orders evictions, so a cache that is read-only still serves.
        _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Ok((stored_key == key).then_some(program))
    }

    pub(crate) fn insert(&self, key: &str, program: &Program) -> Result<()> {
        let file = ENTRY.encode(&(key, program));
        if let Some(room) = self.capacity.checked_sub(file.len()) {
            fs::create_dir_all(&self.folder).map_err(Error::at(&self.folder))?;
            self.shrink_to(room as u64).map_err(Error::at(&self.folder))?;
            StagedFile::write(&self.path(key), &file)?;
        }
        Ok(())
    }

    /// Removes the oldest entries. Files that are not the cache's own are left alone.
    fn shrink_to(&self, room: u64) -> std::io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let (path, used) = (entry.path(), metadata.modified()?);
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                entries.push((used, metadata.len(), path));
            } else if StagedFile::is_draft(&path) && used.elapsed().is_ok_and(|age| age > ABANDONED)
            {
                _ = fs::remove_file(path);
            }
        }
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, path) in entries {
            if total > room {
                // Another process may have removed it first.
                _ = fs::remove_file(path);
                total -= bytes;
            }
        }
        Ok(())
    }
}
