//! Transformations from StableHLO to StableHLO.

pub mod canonicalize;
mod dynamic_calls;
pub mod fold;
pub mod inline;
pub mod lower;
pub mod specialize;

use runnel_core::{Diagnostic, Module, Pass, Type, parse_type};

/// The passes of this dialect.
pub fn passes() -> Vec<Pass> {
    vec![
        Pass::new("canonicalize", "Simplify StableHLO in ways that change no result", |module| {
            canonicalize::canonicalize(module);
            Ok(())
        }),
        Pass::new("fold-constants", "Evaluate small StableHLO ops on constants", |module| {
            fold::fold_constants(module);
            Ok(())
        }),
        Pass::new("inline", "Replace calls and composites by their code", inline::inline),
        Pass::new(
            "lower-to-stablehlo",
            "Replace the ops of other dialects by their lowerings",
            lower::lower_to_stablehlo,
        ),
        Pass::with_options(
            "specialize",
            "Make shapes static for given inputs; OPTIONS: [@ENTRY] tensor<2xf32>, ...",
            specialize_to_options,
        ),
    ]
}

fn specialize_to_options(module: &mut Module, options: &str) -> Result<(), Diagnostic> {
    let (entry, types) = match options.trim().strip_prefix('@') {
        Some(rest) => rest.split_once(' ').unwrap_or((rest, "")),
        None => ("main", options),
    };
    let inputs = match parse_type(&format!("tuple<{types}>"))? {
        Type::Tuple(types) => types.iter().map(|ty| ty.as_tensor().cloned()).collect(),
        _ => None,
    };
    let invalid = || Diagnostic::new(&module.location, "specialize needs static tensor types");
    let inputs: Vec<_> = inputs.ok_or_else(invalid)?;
    specialize::specialize(module, entry, &inputs)
}
