//! Dead code elimination.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Function, Module, Operation, Pass, Region, Value};

/// The pass that calls [`eliminate_dead_code`].
pub fn dce() -> Pass {
    Pass::new("dce", "Remove unused pure ops and unused private functions", |module| {
        eliminate_dead_code(module);
        Ok(())
    })
}

/// Removes pure ops whose results are unused, and private functions that nothing refers to.
pub fn eliminate_dead_code(module: &mut Module) {
    module.body.remove_dead_ops();
    let reachable = reachable_symbols(&module.body);
    module.body.ops.retain(|op| private_name(op).is_none_or(|name| reachable.contains(name)));
}

impl Region {
    /// Removes, at any depth, the pure ops whose results are unused.
    pub fn remove_dead_ops(&mut self) {
        sweep(self, &mut FxHashSet::default());
    }
}

fn sweep(region: &mut Region, live: &mut FxHashSet<Value>) {
    region.ops.reverse();
    region.ops.retain_mut(|op| {
        let is_used = op.results.iter().any(|result| live.contains(result));
        if !is_used && !op.is_terminator() && op.is_pure() {
            return false;
        }
        live.extend(&op.operands);
        op.regions.iter_mut().for_each(|region| sweep(region, live));
        true
    });
    region.ops.reverse();
}

fn private_name(op: &Operation) -> Option<&str> {
    Function::new(op).filter(|function| function.is_private()).map(Function::name)
}

fn reachable_symbols(body: &Region) -> FxHashSet<String> {
    let mut unreached: FxHashMap<_, _> =
        body.ops.iter().filter_map(|op| Some((private_name(op)?, op))).collect();
    let mut pending: Vec<_> = body.ops.iter().filter(|op| private_name(op).is_none()).collect();
    let mut reachable = FxHashSet::default();
    while let Some(root) = pending.pop() {
        root.walk(&mut |op| {
            for (_, attribute) in op.attributes.iter() {
                attribute.for_each_symbol(&mut |name| {
                    pending.extend(unreached.remove(name));
                    reachable.insert(name.to_owned());
                });
            }
        });
    }
    reachable
}
