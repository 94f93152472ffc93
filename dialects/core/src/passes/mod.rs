//! Passes, pattern rewriting, and the clean-ups that suit every dialect.

pub mod cse;
pub mod dce;
pub mod manager;
pub mod rewrite;
