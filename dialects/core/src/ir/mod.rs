//! The data structures of the IR.

pub mod attribute;
pub mod custom;
pub mod dense;
pub mod module;
pub mod operation;
pub mod region;
pub mod spelling;
pub mod types;
