//! A list of ops with arguments.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Module, Operation, Value};

/// One block of ops, the last of which is its terminator. It may use values from outside.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Region {
    /// The values that the region is called with.
    pub arguments: Vec<Value>,
    /// The ops, each after those whose results it uses.
    pub ops: Vec<Operation>,
}

impl Region {
    /// A region that takes `arguments` and runs `ops`.
    pub fn new(arguments: impl Into<Vec<Value>>, ops: Vec<Operation>) -> Self {
        Self { arguments: arguments.into(), ops }
    }

    /// The last op, if it is a terminator.
    pub fn terminator(&self) -> Option<&Operation> {
        self.ops.last().filter(|op| op.is_terminator())
    }

    /// The operands of the terminator.
    pub fn returned(&self) -> &[Value] {
        self.terminator().map_or(&[], |op| &op.operands)
    }

    /// The ops before the terminator.
    pub fn without_terminator(&self) -> &[Operation] {
        &self.ops[..self.ops.len() - usize::from(self.terminator().is_some())]
    }

    /// Calls `visit` on every op at any depth, each before those nested in it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Operation)) {
        self.ops.iter().for_each(|op| op.walk(visit));
    }

    /// [`Self::walk`], with the ops open to change.
    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Operation)) {
        for op in &mut self.ops {
            visit(op);
            op.regions.iter_mut().for_each(|region| region.walk_mut(visit));
        }
    }

    /// The values from outside that are used at any depth, in the order of their first use.
    pub fn captured_values(&self) -> Vec<Value> {
        let mut defined: FxHashSet<_> = self.arguments.iter().copied().collect();
        let mut captured = IndexSet::new();
        self.walk(&mut |op| {
            captured.extend(op.operands.iter().copied().filter(|value| !defined.contains(value)));
            defined.extend(&op.results);
            defined.extend(op.regions.iter().flat_map(|region| &region.arguments));
        });
        captured.into_iter().collect()
    }

    /// How often each value is an operand at any depth. Unused values are absent.
    #[doc(hidden)]
    pub fn use_counts(&self) -> FxHashMap<Value, usize> {
        let mut counts = FxHashMap::default();
        self.walk(&mut |op| op.operands.iter().for_each(|&v| *counts.entry(v).or_default() += 1));
        counts
    }

    /// The op that defines each result, at any depth.
    #[doc(hidden)]
    pub fn definitions(&self) -> FxHashMap<Value, &Operation> {
        let mut definitions = FxHashMap::default();
        self.walk(&mut |op| definitions.extend(op.results.iter().map(|&value| (value, op))));
        definitions
    }

    /// Renames the operands at any depth.
    pub fn replace_uses(&mut self, map: &ValueMap) {
        self.walk_mut(&mut |op| map.apply(&mut op.operands));
    }

    /// A copy that defines fresh values. `map` renames its uses, and gains what it defines.
    pub fn clone_fresh(&self, module: &mut Module, map: &mut ValueMap) -> Self {
        let arguments = map.refresh(module, &self.arguments);
        Self { arguments, ops: self.ops.iter().map(|op| op.clone_fresh(module, map)).collect() }
    }

    /// Fresh copies of the ops, applied to `arguments`, and the values that they return.
    pub fn instantiate(
        &self,
        module: &mut Module,
        arguments: &[Value],
    ) -> (Vec<Operation>, Vec<Value>) {
        let mut map = ValueMap::new();
        map.insert_all(&self.arguments, arguments);
        let ops = self.without_terminator().iter().map(|op| op.clone_fresh(module, &mut map));
        (ops.collect(), self.returned().iter().map(|&value| map.get(value)).collect())
    }
}

/// A renaming of values, which leaves alone those that it does not hold.
#[derive(Clone, Debug, Default)]
pub struct ValueMap(FxHashMap<Value, Value>);

impl ValueMap {
    /// The identity.
    pub fn new() -> Self {
        Self::default()
    }

    /// Renames `old` to `new`.
    pub fn insert(&mut self, old: Value, new: Value) {
        self.0.insert(old, new);
    }

    /// Renames each of `old` to the same place in `new`.
    pub fn insert_all(&mut self, old: &[Value], new: &[Value]) {
        self.0.extend(old.iter().copied().zip(new.iter().copied()));
    }

    /// The new name of `value`.
    pub fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }

    /// Renames `values` in place.
    pub fn apply(&self, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = self.get(*value));
    }

    pub(crate) fn refresh(&mut self, module: &mut Module, values: &[Value]) -> Vec<Value> {
        let fresh = module.new_values(module.value_types(values));
        self.insert_all(values, &fresh);
        fresh
    }
}
