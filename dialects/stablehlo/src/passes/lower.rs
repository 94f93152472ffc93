//! Replaces the ops of other dialects by the StableHLO that they stand for.

use runnel_core::{Diagnostic, Module, Operation, Region, Separated, Value, ValueMap};

use crate::Builder;

/// How an op of another dialect is written in StableHLO, from which it gets its compilation and its
/// gradient. An op's row names it with [`implements`](runnel_core::OpDefinition::implements).
///
/// The function gives one value for each of the op's results. It may make ops that have lowerings
/// of their own.
#[derive(Clone, Copy)]
pub struct Lowering(pub fn(&mut Builder<'_>, &Operation) -> Result<Vec<Value>, Diagnostic>);

/// How many lowerings may follow from one op, so that two which make each other's op come to an end.
const LONGEST_CHAIN: usize = 64;

/// Replaces every op that has a [`Lowering`].
pub fn lower_to_stablehlo(module: &mut Module) -> Result<(), Diagnostic> {
    let mut is_needed = false;
    module.body.walk(&mut |op| is_needed |= lowering_of(op).is_some());
    if !is_needed {
        return Ok(());
    }
    module.transform_functions(|module, body| lower(module, body, &mut ValueMap::new(), 0))
}

fn lowering_of(op: &Operation) -> Option<&'static Lowering> {
    op.definition()?.interface()
}

fn lower(
    module: &mut Module,
    region: &mut Region,
    replaced: &mut ValueMap,
    chain: usize,
) -> Result<(), Diagnostic> {
    for mut op in std::mem::take(&mut region.ops) {
        replaced.apply(&mut op.operands);
        op.regions.iter_mut().try_for_each(|inner| lower(module, inner, replaced, chain))?;
        let Some(Lowering(write)) = lowering_of(&op) else {
            region.ops.push(op);
            continue;
        };
        if chain == LONGEST_CHAIN {
            return Err(op.error("has a lowering that never reaches StableHLO"));
        }
        let mut builder = Builder::new(module, &op.location);
        let blame = format!("while lowering this '{}'", op.name);
        let mut results =
            write(&mut builder, &op).map_err(|error| error.with_note(&op.location, blame))?;
        let mut written = Region::new([], builder.into_ops());
        let [given, declared] = [&results, &op.results].map(|values| module.value_types(values));
        if given != declared {
            let (given, declared) = (Separated(&given), Separated(&declared));
            return Err(op.error(format!("gives ({declared}), but its lowering gives ({given})")));
        }
        lower(module, &mut written, replaced, chain + 1)?;
        region.ops.extend(written.ops);
        replaced.apply(&mut results);
        replaced.insert_all(&op.results, &results);
    }
    Ok(())
}
