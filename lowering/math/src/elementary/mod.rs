//! The operations of `ein` on f32 and f64 that no processor has, by family.

pub(crate) mod arctangent;
pub(crate) mod exact;
pub(crate) mod exponential;
pub(crate) mod logarithm;
pub(crate) mod power;
pub(crate) mod root;
pub(crate) mod sigmoid;
pub(crate) mod trigonometric;
