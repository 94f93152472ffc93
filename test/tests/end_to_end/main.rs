//! The one test executable that links MLIR, with a module for each topic.

mod api;
mod cache;
mod collectives;
mod custom_calls;
mod differential;
mod faults;
mod lowering;
mod partition;
mod stages;
mod streaming;
