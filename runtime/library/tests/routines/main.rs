//! Each routine against its definition.

mod calls;
mod dense;
mod factorisations;
mod fourier;
mod sorting;
