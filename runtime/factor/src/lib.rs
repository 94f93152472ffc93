//! Dense matrix factorisations with LAPACK's conventions, over row-major slices.
//!
//! The entry points are the methods of [`Factor`]. They are not generic, so all of faer's code is
//! instantiated here, in a crate that seldom changes.

mod cholesky;
mod entry;
mod general;
mod lu;
mod number;
mod qr;
mod schur;
mod scratch;
mod similarity;
mod spectral;
mod triangular;

pub use entry::Factor;
pub use scratch::Scratch;
pub use triangular::TriangularSystem;
