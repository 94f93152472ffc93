//! Replaces calls by the code that they call.

use runnel_core::{
    Attribute, Builtin, Diagnostic, Dialect, Function, Module, OpView, Operation, Region, ValueMap,
    eliminate_dead_code,
};
use rustc_hash::FxHashMap;

use crate::{Chlo, StableHlo};

/// Inlines every call and composite, and removes the private functions that are left unused.
///
/// A composite that is named after a CHLO op becomes that op. Recursion is an error.
pub fn inline(module: &mut Module) -> Result<(), Diagnostic> {
    let body = |function: Function<'_>| (function.name().to_owned(), function.body().clone());
    let bodies = module.functions().map(body).collect();
    // A private function needs inlining itself only if something other than a call refers to it.
    for private in [false, true] {
        let mut inliner = Inliner { bodies: &bodies, active: Vec::new(), depth: 0, ops: 0 };
        for index in 0..module.body.ops.len() {
            if Function::new(&module.body.ops[index]).is_some_and(|it| it.is_private() == private) {
                let mut body = std::mem::take(&mut module.body.ops[index].regions[0]);
                let outcome = inliner.region(module, &mut body, &mut ValueMap::new());
                module.body.ops[index].regions[0] = body;
                outcome?;
            }
        }
        eliminate_dead_code(module);
    }
    Ok(())
}

struct Inliner<'a> {
    bodies: &'a FxHashMap<String, Region>,
    /// The functions that are being inlined, outermost first.
    active: Vec<String>,
    depth: usize,
    ops: usize,
}

impl Inliner<'_> {
    /// Limits on nesting and growth, which a few lines of calls could otherwise make endless.
    const DEEPEST: usize = 200;
    const MOST_OPS: usize = 1 << 21;

    fn region(
        &mut self,
        module: &mut Module,
        region: &mut Region,
        replaced: &mut ValueMap,
    ) -> Result<(), Diagnostic> {
        let ops = std::mem::take(&mut region.ops);
        self.expand(module, ops, replaced, &mut region.ops)
    }

    fn expand(
        &mut self,
        module: &mut Module,
        ops: Vec<Operation>,
        replaced: &mut ValueMap,
        output: &mut Vec<Operation>,
    ) -> Result<(), Diagnostic> {
        self.depth += 1;
        for mut op in ops {
            replaced.apply(&mut op.operands);
            op.regions.iter_mut().try_for_each(|region| self.region(module, region, replaced))?;
            let op = as_chlo(module, &op).unwrap_or(op);
            let Some(name) = callee(&op) else {
                output.push(op);
                continue;
            };
            let body = self.bodies.get(name).filter(|body| !body.ops.is_empty());
            let body = body.ok_or_else(|| op.error(format!("calls @{name}, which has no body")))?;
            if self.active.iter().any(|active| active == name) {
                return Err(op.error(format!("calls @{name} recursively, which is not supported")));
            }
            body.walk(&mut |_| self.ops += 1);
            if self.depth > Self::DEEPEST || self.ops > Self::MOST_OPS {
                return Err(op.error("makes the program too deep or too large to inline"));
            }
            let (ops, mut results) = body.instantiate(module, &op.operands);
            self.active.push(name.to_owned());
            self.expand(module, ops, replaced, output)?;
            self.active.pop();
            replaced.apply(&mut results);
            replaced.insert_all(&op.results, &results);
        }
        self.depth -= 1;
        Ok(())
    }
}

fn callee(op: &Operation) -> Option<&str> {
    if op.is(StableHlo::Composite) {
        op.string("decomposition")
    } else {
        op.string("callee").filter(|_| op.is(Builtin::Call))
    }
}

/// The CHLO op that a composite stands for, whose decomposition is slower or less accurate.
pub(crate) fn as_chlo(module: &Module, op: &Operation) -> Option<Operation> {
    let name = op.string("name").filter(|_| op.is(StableHlo::Composite))?;
    let kind = *Chlo::ALL.iter().find(|kind| kind.name() == name)?;
    let attributes = op.attribute("composite_attributes").and_then(Attribute::as_dictionary);
    let mut op = op.clone();
    (op.name, op.attributes) = (kind.into(), attributes.cloned().unwrap_or_default());
    OpView::new(module, &op).verify().is_ok().then_some(op)
}
