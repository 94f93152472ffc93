//! What a module was made from, which `.rnl` files and snapshots keep.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use runnel_core::{Module, PrintOptions};

pub(crate) struct Source {
    /// What messages call it.
    pub(crate) name: String,
    content: Content,
}

enum Content {
    Given(Vec<u8>),
    /// IR that is printed only if it is stored, and the size of what it was made from.
    Derived(Arc<Module>, usize),
}

impl Source {
    pub(crate) fn new(name: impl Into<String>, bytes: Vec<u8>) -> Self {
        Self { name: name.into(), content: Content::Given(bytes) }
    }

    /// The source of `ir`, which a transformation has made of this one.
    pub(crate) fn derive(&self, ir: Arc<Module>) -> Self {
        Self { name: self.name.clone(), content: Content::Derived(ir, self.size()) }
    }

    /// Text or bytecode.
    pub(crate) fn bytes(&self) -> Cow<'_, [u8]> {
        match &self.content {
            Content::Given(bytes) => bytes.into(),
            Content::Derived(ir, _) => print(ir).into(),
        }
    }

    /// About how many bytes that is.
    pub(crate) fn size(&self) -> usize {
        match &self.content {
            Content::Given(bytes) => bytes.len(),
            Content::Derived(_, size) => *size,
        }
    }
}

/// The text of `ir`, with its locations.
pub(crate) fn print(ir: &Module) -> Vec<u8> {
    let mut options = PrintOptions::default();
    options.locations = true;
    ir.print(options).into()
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name).finish()
    }
}
