//! Bounds on a program, which keep recursion and arithmetic on sizes safe. `docs/limits.md` lists
//! them all.

pub use runnel_tensor::MAX_RANK;

/// How deep brackets of all kinds may nest, and so regions, types and attributes.
pub const MAX_NESTING: usize = 128;

/// The largest file of a program.
pub const MAX_FILE_BYTES: usize = 4 << 30;
