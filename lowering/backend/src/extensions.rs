//! What a caller adds to Runnel from outside.

use runnel_library::{CustomCall, CustomCalls};

/// An extension that cannot be added. The message names it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExtensionError(pub(crate) String);

/// The custom calls that one client knows. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Extensions {
    calls: CustomCalls,
}

impl Extensions {
    /// Lets programs reach `call` by its name, which must not be taken.
    pub fn add_call(&mut self, call: CustomCall) -> Result<(), ExtensionError> {
        self.calls.add(call).map_err(|error| ExtensionError(error.to_string()))
    }

    /// The custom calls.
    pub fn calls(&self) -> &CustomCalls {
        &self.calls
    }
}
