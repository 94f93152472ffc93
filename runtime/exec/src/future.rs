//! Values that arrive later. They are the events that order work across streams.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::Error;

/// A value or an error that may not have arrived yet. Clones share it.
pub struct Future<T>(Arc<OnceLock<Result<T, Error>>>);

impl<T> Future<T> {
    /// A future that has arrived already.
    pub(crate) fn ready(value: T) -> Self {
        Self(Arc::new(OnceLock::from(Ok(value))))
    }

    /// A future, and the promise through which it arrives.
    pub(crate) fn pending() -> (Self, Promise<T>) {
        let cell = Arc::new(OnceLock::new());
        (Self(cell.clone()), Promise(cell))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        self.0.get().is_some()
    }

    /// Blocks until the value or the error has arrived.
    pub fn wait(&self) -> Result<&T, Error> {
        self.0.wait().as_ref().map_err(Error::clone)
    }

    /// The value, if it has arrived and nothing else can see it.
    pub(crate) fn get_unique(&mut self) -> Option<&mut T> {
        Arc::get_mut(&mut self.0)?.get_mut()?.as_mut().ok()
    }
}

impl<T> Clone for Future<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Future<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Future").field("ready", &self.is_ready()).finish()
    }
}

/// The writing end of a [`Future`]. Dropping it unfulfilled is an error, so no one waits for ever.
pub(crate) struct Promise<T>(Arc<OnceLock<Result<T, Error>>>);

impl<T> Promise<T> {
    pub(crate) fn fulfil(self, outcome: Result<T, Error>) {
        self.0.get_or_init(|| outcome);
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.0.get_or_init(|| Err(Error::Failed("the work was abandoned".into())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_promise_is_an_error() {
        let (future, promise) = Future::<u8>::pending();
        assert!(!future.is_ready());
        std::thread::spawn(move || drop(promise));
        assert!(matches!(future.wait(), Err(Error::Failed(_))));
    }
}
