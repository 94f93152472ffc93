//! Common subexpression elimination.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Module, Operation, Pass, Region, Value, ValueMap};

/// The pass that calls [`eliminate_common_subexpressions`].
pub fn cse() -> Pass {
    Pass::new("cse", "Merge pure ops that compute the same value", |module| {
        eliminate_common_subexpressions(module);
        Ok(())
    })
}

/// Replaces each pure op by an equal one that comes before it in its region.
///
/// Ops are not merged across regions, which would make a region capture values.
pub fn eliminate_common_subexpressions(module: &mut Module) {
    let mut body = std::mem::take(&mut module.body);
    merge(module, &mut body, &mut ValueMap::new());
    module.body = body;
}

fn merge(module: &Module, region: &mut Region, replaced: &mut ValueMap) {
    let mut seen: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for mut op in std::mem::take(&mut region.ops) {
        replaced.apply(&mut op.operands);
        op.regions.iter_mut().for_each(|nested| merge(module, nested, replaced));
        if !op.is_terminator() && op.is_pure() {
            let ty = op.results.first().map(|&result| module.value_type(result));
            let key = (op.name.as_str(), &op.operands, &op.attributes, ty);
            let similar = seen.entry(FxBuildHasher.hash_one(key)).or_default();
            let mut earlier = similar.iter().map(|&index| &region.ops[index]);
            if let Some(first) = earlier.find(|it| equal(module, it, &op, &mut ValueMap::new())) {
                replaced.insert_all(&op.results, &first.results);
                continue;
            }
            similar.push(region.ops.len());
        }
        region.ops.push(op);
    }
}

/// Whether the ops are the same but for the names of what they define, which `map` gathers.
fn equal(module: &Module, this: &Operation, that: &Operation, map: &mut ValueMap) -> bool {
    let pair = |these: &[Value], those: &[Value], map: &mut ValueMap| {
        map.insert_all(these, those);
        module.value_types(these) == module.value_types(those)
    };
    this.name == that.name
        && this.operands.iter().map(|&value| map.get(value)).eq(that.operands.iter().copied())
        && this.attributes == that.attributes
        && pair(&this.results, &that.results, map)
        && this.regions.len() == that.regions.len()
        && this.regions.iter().zip(&that.regions).all(|(this, that)| {
            this.ops.len() == that.ops.len()
                && pair(&this.arguments, &that.arguments, map)
                && this.ops.iter().zip(&that.ops).all(|(this, that)| equal(module, this, that, map))
        })
}
