//! The files of one command. They appear together at its end, or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use runnel::{Error, Result};
use runnel_exec::lock;
use runnel_io::{StagedFile, allow_closed_pipe};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub struct Outputs(Arc<Mutex<Vec<StagedFile>>>);

impl Outputs {
    /// From now on, Ctrl-C removes the unfinished files before it ends the process. It does not
    /// wait for a kernel, however long that would run.
    pub fn new() -> Result<Self> {
        let failure = |error| Error::Internal(format!("cannot watch for Ctrl-C: {error}"));
        let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(failure)?;
        let outputs = Self(Arc::default());
        let files = outputs.0.clone();
        let watch = move || {
            if let Some(signal) = signals.forever().next() {
                let mut files = lock(&files);
                files.clear();
                _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        };
        std::thread::Builder::new().name("runnel-signals".into()).spawn(watch).map_err(failure)?;
        Ok(outputs)
    }

    /// Writes one file, which does not appear yet.
    pub fn write(
        &self,
        path: &Path,
        content: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<()> {
        // A pipe waits for its reader, and the lock must be free for Ctrl-C meanwhile.
        let (staged, file) = StagedFile::create(path)?;
        lock(&self.0).push(staged);
        let mut out = BufWriter::new(file);
        allow_closed_pipe(content(&mut out).and_then(|()| out.flush())).map_err(Error::at(path))?;
        Ok(lock(&self.0).last_mut().map_or(Ok(()), StagedFile::seal)?)
    }

    pub fn commit(self) -> Result<()> {
        Ok(lock(&self.0).drain(..).try_for_each(StagedFile::commit)?)
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        lock(&self.0).clear();
    }
}
