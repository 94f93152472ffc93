//! Attributes that hold a dialect's own Rust type.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::TextError;

/// A Rust type that is written `#NAME<text>`, where `Display` gives the text.
///
/// The text may span lines. Its brackets must balance, and `//` starts a comment in it.
pub trait CustomAttribute: fmt::Display + fmt::Debug + Eq + Hash + Send + Sync + Any {
    /// The name after the `#`, such as `ein.formula`.
    const NAME: &'static str;

    /// Reads the text between the angle brackets.
    fn parse(text: &str) -> Result<Self, TextError>
    where
        Self: Sized;
}

trait Erased: fmt::Display + fmt::Debug + Send + Sync + Any {
    fn name(&self) -> &'static str;
    fn equals(&self, other: &Payload) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<T: CustomAttribute> Erased for T {
    fn name(&self) -> &'static str {
        T::NAME
    }

    fn equals(&self, other: &Payload) -> bool {
        other.downcast() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        self.hash(&mut state);
    }
}

/// A [`CustomAttribute`] of any type.
#[derive(Clone, Debug)]
pub struct Payload(Arc<dyn Erased>);

impl Payload {
    pub(crate) fn new(value: impl CustomAttribute) -> Self {
        Self(Arc::new(value))
    }

    /// The name after the `#`.
    pub fn name(&self) -> &'static str {
        self.0.name()
    }

    /// The value, if it is a `T`.
    pub fn downcast<T: CustomAttribute>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        self.0.equals(other)
    }
}

impl Eq for Payload {}

impl Hash for Payload {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash_into(state);
    }
}

impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}<{}>", self.name(), self.0)
    }
}
