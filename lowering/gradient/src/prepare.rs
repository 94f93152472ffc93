//! Brings a function to the form that the rules expect: static shapes, no calls, no tuples, no ops
//! of outside dialects, constants folded, and loops that carry only what they change.

use runnel_core::{
    Diagnostic, Function, Module, Operation, Region, Type, Value, ValueMap,
    eliminate_common_subexpressions,
};
use runnel_stablehlo::{
    StableHlo, canonicalize, fold_constants, inline, lower_to_stablehlo, specialize,
};
use rustc_hash::FxHashMap;

use crate::Options;

pub struct Prepared {
    /// A copy of the entry function, whose body may use `inputs` without defining them.
    pub function: Operation,
    /// The arguments, with each tuple replaced by what it holds.
    pub inputs: Vec<Value>,
    /// The ops that take those tuples apart.
    pub unpacking: Vec<Operation>,
}

pub fn prepare(module: &mut Module, options: &Options) -> Result<Prepared, Diagnostic> {
    let name = options.entry.as_str();
    let index = position(module, name)?;
    let function = &mut module.body.ops[index];
    if function.regions[0].ops.is_empty() {
        return Err(function.error(format!("declares @{name} without a body to differentiate")));
    }
    // A private function that nothing calls would be removed.
    if function.string("sym_visibility") == Some("private") {
        function.attributes.remove("sym_visibility");
    }
    specialize(module, name, &options.input_types)?;
    inline(module)?;
    lower_to_stablehlo(module)?;

    let index = position(module, name)?;
    let mut body = std::mem::take(&mut module.body.ops[index].regions[0]);
    let mut flattener = Flattener { module, leaves: FxHashMap::default() };
    let (mut inputs, mut unpacking) = (Vec::new(), Vec::new());
    for &argument in &body.arguments {
        let leaves = flattener.unpack(argument, &mut unpacking, &body.ops[0]);
        inputs.extend(&leaves);
        flattener.leaves.insert(argument, leaves);
    }
    flattener.ops(&mut body.ops);
    capture_invariants(&mut body, &mut ValueMap::new());
    module.body.ops[index].regions[0] = body;

    canonicalize(module);
    fold_constants(module);
    canonicalize(module);
    eliminate_common_subexpressions(module);
    Ok(Prepared { function: module.body.ops[index].clone(), inputs, unpacking })
}

fn position(module: &Module, name: &str) -> Result<usize, Diagnostic> {
    let is_named = |op| Function::new(op).is_some_and(|function| function.name() == name);
    let missing =
        || Diagnostic::new(&module.location, format!("the module has no function @{name}"));
    module.body.ops.iter().position(is_named).ok_or_else(missing)
}

/// Replaces each tuple by the values that it holds.
struct Flattener<'a> {
    module: &'a mut Module,
    leaves: FxHashMap<Value, Vec<Value>>,
}

fn leaf_types(ty: &Type) -> Vec<Type> {
    match ty {
        Type::Tuple(items) => items.iter().flat_map(leaf_types).collect(),
        leaf => vec![leaf.clone()],
    }
}

impl Flattener<'_> {
    fn unpack(&mut self, value: Value, ops: &mut Vec<Operation>, near: &Operation) -> Vec<Value> {
        let Type::Tuple(items) = self.module.value_type(value).clone() else { return vec![value] };
        let mut leaves = Vec::new();
        for (index, item) in self.module.new_values(items).into_iter().enumerate() {
            let op = Operation::new(StableHlo::GetTupleElement, [value], [item], &near.location);
            ops.push(op.with_attribute("index", index));
            leaves.extend(self.unpack(item, ops, near));
        }
        leaves
    }

    fn uses(&self, values: &[Value]) -> Vec<Value> {
        let leaves = |value| self.leaves.get(value).map_or(std::slice::from_ref(value), |it| it);
        values.iter().flat_map(leaves).copied().collect()
    }

    fn define(&mut self, values: &mut Vec<Value>) {
        for &value in values.iter() {
            if let ty @ Type::Tuple(_) = self.module.value_type(value) {
                let leaves = self.module.new_values(leaf_types(ty));
                self.leaves.insert(value, leaves);
            }
        }
        *values = self.uses(values);
    }

    fn ops(&mut self, ops: &mut Vec<Operation>) {
        ops.retain_mut(|op| {
            let operands = self.uses(&op.operands);
            if op.is(StableHlo::Tuple) {
                self.leaves.insert(op.results[0], operands);
                return false;
            }
            if op.is(StableHlo::GetTupleElement)
                && let Type::Tuple(items) = self.module.value_type(op.operands[0])
            {
                let index = op.integer("index").unwrap_or(0) as usize;
                let start = items[..index].iter().flat_map(leaf_types).count();
                let leaves = &operands[start..][..leaf_types(&items[index]).len()];
                self.leaves.insert(op.results[0], leaves.to_vec());
                return false;
            }
            let is_tuple = |&value: &Value| matches!(self.module.value_type(value), Type::Tuple(_));
            if op.operands.iter().chain(&op.results).any(is_tuple) {
                // Its indices are into the tuples.
                op.attributes.remove("output_operand_aliases");
            }
            op.operands = operands;
            self.define(&mut op.results);
            for region in &mut op.regions {
                self.define(&mut region.arguments);
                self.ops(&mut region.ops);
            }
            true
        });
    }
}

/// Makes each loop capture the values that it would carry unchanged.
fn capture_invariants(region: &mut Region, replaced: &mut ValueMap) {
    for op in &mut region.ops {
        replaced.apply(&mut op.operands);
        op.regions.iter_mut().for_each(|inner| capture_invariants(inner, replaced));
        if !op.is(StableHlo::While) {
            continue;
        }
        let body = &op.regions[1];
        let changes = |i: usize| ![body.arguments[i], op.operands[i]].contains(&body.returned()[i]);
        let changes: Vec<bool> = (0..op.operands.len()).map(changes).collect();
        for i in (0..changes.len()).filter(|&i| !changes[i]) {
            for value in [op.results[i], op.regions[0].arguments[i], body.arguments[i]] {
                replaced.insert(value, op.operands[i]);
            }
        }
        let keep = |values: &mut Vec<Value>| {
            let mut changes = changes.iter();
            values.retain(|_| changes.next() == Some(&true));
        };
        keep(&mut op.operands);
        keep(&mut op.results);
        for inner in &mut op.regions {
            keep(&mut inner.arguments);
            inner.replace_uses(replaced);
        }
        if let Some(terminator) = op.regions[1].ops.last_mut() {
            keep(&mut terminator.operands);
        }
    }
}
