//! Rewriting with local patterns.

use rustc_hash::FxHashMap;

use crate::{Attributes, Location, Module, OpName, Operation, Region, Type, Value, ValueMap};

/// Looks at an op, and returns the values that replace its results if it rewrites it.
pub type Pattern = fn(&mut Rewriter<'_>, &Operation) -> Option<Vec<Value>>;

/// Applies `patterns` to every op, and to the ops that they make, then removes dead ops.
///
/// An op is seen after those that it uses and those in its regions. Returns whether any matched.
pub fn rewrite(module: &mut Module, patterns: &[Pattern]) -> bool {
    let mut rewriter = Rewriter {
        module,
        patterns,
        regions: Vec::new(),
        definitions: FxHashMap::default(),
        replaced: ValueMap::new(),
        created: Vec::new(),
        location: Location::unknown(),
        changed: false,
    };
    // One function at a time leaves the others in the module for patterns to look at.
    for index in 0..rewriter.module.body.ops.len() {
        let mut regions = std::mem::take(&mut rewriter.module.body.ops[index].regions);
        for region in &mut regions {
            rewriter.region(region);
            region.remove_dead_ops();
        }
        rewriter.module.body.ops[index].regions = regions;
    }
    rewriter.changed
}

/// What a [`Pattern`] uses to look at producers and to make ops.
pub struct Rewriter<'a> {
    /// The module, without the body of the function that is being rewritten.
    pub module: &'a mut Module,
    patterns: &'a [Pattern],
    /// The finished ops of each region that is open, outermost first.
    regions: Vec<Vec<Operation>>,
    definitions: FxHashMap<Value, (usize, usize)>,
    replaced: ValueMap,
    created: Vec<Operation>,
    location: Location,
    changed: bool,
}

impl Rewriter<'_> {
    /// How many times an op and its replacements are rewritten, in case patterns undo each other.
    const GENERATIONS: usize = 64;

    /// The op that defines `value`, unless it is an argument or the pattern has just made it.
    pub fn definition(&self, value: Value) -> Option<&Operation> {
        let &(depth, index) = self.definitions.get(&value)?;
        self.regions.get(depth)?.get(index)
    }

    /// Puts `op` before the op that is being rewritten. It is dropped if the pattern fails.
    pub fn insert(&mut self, op: Operation) {
        self.created.push(op);
    }

    /// Inserts an op with one result, at the location of the op that is being rewritten.
    pub fn create(
        &mut self,
        name: impl Into<OpName>,
        operands: impl Into<Vec<Value>>,
        attributes: Attributes,
        ty: impl Into<Type>,
    ) -> Value {
        let result = self.module.new_value(ty);
        let op = Operation::new(name, operands, [result], &self.location);
        self.insert(Operation { attributes, ..op });
        result
    }

    fn region(&mut self, region: &mut Region) {
        self.regions.push(Vec::new());
        for op in std::mem::take(&mut region.ops) {
            self.visit(op, 0);
        }
        region.ops = self.regions.pop().unwrap_or_default();
    }

    fn visit(&mut self, mut op: Operation, generation: usize) {
        self.replaced.apply(&mut op.operands);
        op.regions.iter_mut().for_each(|region| self.region(region));
        self.location = op.location.clone();
        let patterns = if generation < Self::GENERATIONS { self.patterns } else { &[] };
        for pattern in patterns {
            let replacements = pattern(self, &op);
            let created = std::mem::take(&mut self.created);
            if let Some(mut replacements) = replacements {
                created.into_iter().for_each(|op| self.visit(op, generation + 1));
                self.replaced.apply(&mut replacements);
                self.replaced.insert_all(&op.results, &replacements);
                self.changed = true;
                return;
            }
        }
        let depth = self.regions.len() - 1;
        let place = (depth, self.regions[depth].len());
        self.definitions.extend(op.results.iter().map(|&result| (result, place)));
        self.regions[depth].push(op);
    }
}
