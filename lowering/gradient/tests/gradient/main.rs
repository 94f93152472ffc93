//! Gradients, checked on the interpreter.

mod differences;
mod exact;
mod harness;
mod refusals;
