//! The error bounds in `docs/accuracy.md`, measured on formulas expanded to native steps.
//!
//! `ACCURACY_SAMPLES` sets the number of random arguments for each function, type and mode, and
//! `--nocapture` shows the greatest errors.

mod complex;
mod elementary;
mod exact;
mod formula;
mod measure;
mod real;
