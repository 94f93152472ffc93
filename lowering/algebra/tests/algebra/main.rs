//! Tests of the pass on `ein`, against the interpreter.

mod differential;
mod formulas;
mod function;
mod random;
mod rule_files;
