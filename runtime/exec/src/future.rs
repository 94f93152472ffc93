//! Values that arrive later. They are the events that order work across streams.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use crate::{Error, lock};

type Continuation<T> = Box<dyn FnOnce(Result<&T, Error>) + Send>;

struct Shared<T> {
    outcome: OnceLock<Result<T, Error>>,
    /// What is to be done when the outcome arrives.
    continuations: Mutex<Vec<Continuation<T>>>,
}

impl<T> Shared<T> {
    fn new(outcome: OnceLock<Result<T, Error>>) -> Arc<Self> {
        Arc::new(Self { outcome, continuations: Mutex::default() })
    }
}

/// A value or an error that may not have arrived yet. Clones share it.
pub struct Future<T>(Arc<Shared<T>>);

impl<T> Future<T> {
    /// A future that has arrived already.
    #[doc(hidden)]
    pub fn ready(value: T) -> Self {
        Self(Shared::new(OnceLock::from(Ok(value))))
    }

    /// A future, and the promise through which it arrives.
    pub(crate) fn pending() -> (Self, Promise<T>) {
        let shared = Shared::new(OnceLock::new());
        (Self(shared.clone()), Promise(shared))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        self.0.outcome.get().is_some()
    }

    /// Blocks until the value or the error has arrived.
    pub fn wait(&self) -> Result<&T, Error> {
        self.0.outcome.wait().as_ref().map_err(Error::clone)
    }

    /// The future of what `next` makes of the outcome. It does not keep this one's value alive.
    ///
    /// `next` runs at once if the outcome has arrived, and else on the thread that brings it, so
    /// it must not wait for other work.
    pub fn then<U: Send + Sync + 'static>(
        &self,
        next: impl FnOnce(Result<&T, Error>) -> Result<U, Error> + Send + 'static,
    ) -> Future<U> {
        let (future, promise) = Future::pending();
        let mut continuations = lock(&self.0.continuations);
        if self.is_ready() {
            drop(continuations);
            promise.fulfil(next(self.wait()));
        } else {
            continuations.push(Box::new(|outcome| promise.fulfil(next(outcome))));
        }
        future
    }

    /// The value, if it has arrived and nothing else can see it.
    pub(crate) fn get_unique(&mut self) -> Option<&mut T> {
        Arc::get_mut(&mut self.0)?.outcome.get_mut()?.as_mut().ok()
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
pub(crate) struct Promise<T>(Arc<Shared<T>>);

impl<T> Promise<T> {
    pub(crate) fn fulfil(self, outcome: Result<T, Error>) {
        self.0.outcome.get_or_init(|| outcome);
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let abandoned = || Err(Error::Failed("the work was abandoned".into()));
        let outcome = self.0.outcome.get_or_init(abandoned);
        let continuations = std::mem::take(&mut *lock(&self.0.continuations));
        for next in continuations {
            next(outcome.as_ref().map_err(Error::clone));
        }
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

    #[test]
    fn a_continuation_runs_once_whether_it_comes_early_or_late() {
        let (future, promise) = Future::<u8>::pending();
        let early = future.then(|value| Ok(value? + 1));
        assert!(!early.is_ready());
        promise.fulfil(Ok(4));
        assert_eq!((early.wait(), future.then(|value| Ok(value? * 2)).wait()), (Ok(&5), Ok(&8)));
    }
}
