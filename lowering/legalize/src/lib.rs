//! Lowers StableHLO to index notation, and cleans up the result.
//!
//! Each elementwise op, reduction, dot or window becomes one `ein.define`; fusing them is the
//! scheduler's job. Ops that only move elements disappear into the indices of their readers. A
//! complex tensor becomes two real ones, tuples are flattened and tokens are dropped.

mod convert;
mod emit;
mod forms;
mod scalar_function;
mod simplify;

use runnel_core::{Diagnostic, Pass};
use runnel_ein::FloatMode;

pub use convert::{EARLIER_RANDOM_OPS, legalize};
pub use simplify::simplify;

/// The pass that calls [`legalize`]. Its option, if it is given one, replaces `mode`.
pub fn stablehlo_to_ein(mode: FloatMode) -> Pass {
    let description = "Lower StableHLO to index notation; the option is a float mode";
    Pass::with_options("stablehlo-to-ein", description, move |module, option| {
        let mode = if option.is_empty() { Ok(mode) } else { option.parse() };
        let mode = mode.map_err(|error| Diagnostic::new(&module.location, error.to_string()))?;
        legalize(module, mode)
    })
}

/// The pass that calls [`simplify`].
pub fn ein_simplify() -> Pass {
    let description = "Inline views, merge equal ops, hoist out of loops and remove what is unused";
    Pass::new("ein-simplify", description, |module| {
        simplify(module);
        Ok(())
    })
}
