//! Folds, reductions across lanes, and rarely taken branches.

use std::rc::Rc;

use runnel_ein::{Expr, Node, Reducer, Reduction, Var, recurse};
use runnel_tensor::BinaryOp;
use runnel_tensor::ElementType::{Bool, I64};
use rustc_hash::{FxHashMap, FxHashSet};

use super::scope::Kind;
use super::{Emitter, Result, Unsupported, Value, list};

/// Folds that can share one loop have equal keys. The first field counts the folds that must
/// finish before them.
type LoopKey = (usize, usize, Vec<Var>, Option<[Node; 2]>);

impl Emitter<'_> {
    /// The parts of a reduction's final state.
    pub(super) fn parts(&mut self, node: Node) -> Result<Rc<[Value]>> {
        let level = self.level_of(node);
        if self.scopes.known(level, node).is_none() {
            let reduction = self.reduction(node)?;
            match reduction.reducer {
                Reducer::Fold => self.folds(&[node])?,
                Reducer::Combine(op) if reduction.vars == [self.lane] => {
                    let total = self.across_lanes(op, reduction.inputs[0])?;
                    self.scopes.remember(level, node, &[total]);
                }
                _ => {}
            }
        }
        self.scopes.known(level, node).ok_or_else(|| Unsupported("this reduction".into()))
    }

    /// Computes the folds under `roots` that can run here, with as few loops as they allow.
    /// `hidden` holds the variables that mean something else under the roots than here.
    pub(super) fn share_loops(&mut self, roots: &[Node], hidden: &[Var]) -> Result<()> {
        let mut found = Vec::new();
        let mut ranks = FxHashMap::default();
        for &root in roots {
            self.find_folds(root, hidden, &mut ranks, &mut found);
        }
        found.sort();
        found.dedup();
        for group in found.chunk_by(|a, b| a.0 == b.0) {
            self.folds(&group.iter().map(|fold| fold.1).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Returns the length of the longest chain of the folds found under `node`.
    fn find_folds(
        &self,
        node: Node,
        hidden: &[Var],
        ranks: &mut FxHashMap<(Node, bool), usize>,
        found: &mut Vec<(LoopKey, Node)>,
    ) -> usize {
        let is_bound = |var: &Var| !hidden.contains(var) && self.scopes.binding(*var).is_some();
        let is_ready = self.graph.free_vars(node).iter().all(is_bound);
        if let Some(&rank) = ranks.get(&(node, is_ready)) {
            return rank;
        }
        if is_ready && self.scopes.known(self.level_of(node), node).is_some() {
            return 0;
        }
        let mut hidden = hidden.to_vec();
        let operands = match &self.graph[node] {
            Expr::Branch(condition, _, usual) => [*condition, *usual][..].into(),
            Expr::Reduce(reduction) if reduction.reducer == Reducer::Fold => {
                hidden.extend(&reduction.vars);
                self.graph[node].operands()
            }
            other => other.operands(),
        };
        let under = operands.into_iter().map(|x| self.find_folds(x, &hidden, ranks, found));
        let mut rank = recurse(|| under.max()).unwrap_or(0);
        if let Expr::Reduce(reduction) = &self.graph[node]
            && reduction.reducer == Reducer::Fold
            && is_ready
        {
            found.push((
                (rank, self.level_of(node), reduction.vars.clone(), reduction.window),
                node,
            ));
            rank += 1;
        }
        ranks.insert((node, is_ready), rank);
        rank
    }

    /// Runs independent folds over the same variables in one loop nest.
    fn folds(&mut self, nodes: &[Node]) -> Result<()> {
        let level = self.level_of(nodes[0]);
        let inner = self.scopes.suspend(level);
        let mut folds = Vec::new();
        let mut initial = Vec::new();
        for &node in nodes {
            let fold = self.reduction(node)?;
            for &part in &fold.inputs[..fold.parts()] {
                let part = self.value(part)?;
                initial.push(self.shaped(part, self.varies_by_lane(node)));
            }
            folds.push(fold);
        }
        let mut results = &self.nest(&folds, 0, &initial)?[..];
        for (&node, fold) in nodes.iter().zip(&folds) {
            let own;
            (own, results) = results.split_at(fold.parts());
            self.scopes.remember(level, node, own);
        }
        self.scopes.resume(inner);
        Ok(())
    }

    /// The loops of `folds` from variable number `depth` in, which take `state` to the result.
    fn nest(&mut self, folds: &[Reduction], depth: usize, state: &[Value]) -> Result<Vec<Value>> {
        let Some(&var) = folds[0].vars.get(depth) else {
            return self.step(folds, state);
        };
        let extent = var.extent as i64;
        let bounds = match folds[0].window.filter(|_| depth == 0) {
            Some(ends) => ends.map(|end| self.graph.clamp_index(end, 0, extent)),
            None => [0, extent].map(|end| self.graph.index(end)),
        };
        let (start, end, one) =
            (self.value(bounds[0])?, self.value(bounds[1])?, self.integer(I64, 1));
        if start.is_vector || end.is_vector {
            return Err(Unsupported("a window that differs between lanes".into()));
        }
        self.scopes.open(Kind::Loop);
        let index = self.scopes.name(I64, false);
        self.scopes.bind(var, &[index]);
        let carried = self.names_like(state);
        let next = self.nest(folds, depth + 1, &carried)?;
        let body = self.close_with(&next);
        let results = self.names_like(state);
        let starts: Vec<String> =
            carried.iter().zip(state).map(|(c, s)| format!("{c} = {s}")).collect();
        let (names, starts, types) = (list(&results), list(&starts), self.types_of(state));
        self.scopes.append(format!(
            "{names} = scf.for {index} = {start} to {end} step {one} \
             iter_args({starts}) -> ({types}) : i64 {{\n{body}}}"
        ));
        Ok(results)
    }

    /// The next state of each fold.
    fn step(&mut self, folds: &[Reduction], state: &[Value]) -> Result<Vec<Value>> {
        let owner = folds[0].vars[0].state();
        let nexts = folds.iter().map(|fold| &fold.inputs[fold.parts()..]);
        self.share_loops(&nexts.clone().flatten().copied().collect::<Vec<_>>(), &[owner])?;
        let mut results = Vec::with_capacity(state.len());
        for next in nexts {
            let own = &state[results.len()..][..next.len()];
            self.scopes.open(Kind::State);
            let own: Vec<Value> = own.iter().map(|part| part.at(self.scopes.level())).collect();
            self.scopes.bind(owner, &own);
            self.share_branches(next, owner)?;
            for (&part, old) in next.iter().zip(&own) {
                let part = self.value(part)?;
                results.push(self.shaped(part, old.is_vector));
            }
            let text = self.scopes.close();
            self.scopes.append(text.trim_end());
        }
        Ok(results)
    }

    /// Combines the lanes of a node in a balanced tree.
    fn across_lanes(&mut self, op: BinaryOp, node: Node) -> Result<Value> {
        let lanes = self.value(node)?;
        let mut total = self.shaped(lanes, true);
        let mut distance = self.lane.extent / 2;
        while distance > 0 {
            let others = self.permute(total, |lane, _| lane ^ distance);
            total = self.binary(op, total, others)?;
            distance /= 2;
        }
        let types = format!("{} from {}", self.type_name(total.ty, false), self.type_of(total));
        Ok(self.operation(
            &[total],
            (total.ty, false),
            format!("vector.extract {total}[0] : {types}"),
        ))
    }

    /// Computes the outermost branches under `nodes` that depend on `state`, with one test for
    /// each condition.
    fn share_branches(&mut self, nodes: &[Node], state: Var) -> Result<()> {
        let mut branches = Vec::new();
        let mut seen = FxHashSet::default();
        let mut pending = nodes.to_vec();
        while let Some(node) = pending.pop() {
            match self.graph[node] {
                _ if !self.graph.depends_on(node, state) || !seen.insert(node) => {}
                Expr::Branch(condition, ..) => branches.push((condition, node)),
                Expr::Reduce(_) => {}
                ref other => pending.extend(other.operands()),
            }
        }
        branches.sort();
        for group in branches.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
            self.branches(&group.iter().map(|branch| branch.1).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Computes branches that have the same condition.
    pub(super) fn branches(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        let level = nodes.iter().map(|&node| self.level_of(node)).max().unwrap_or(0);
        let inner = self.scopes.suspend(level);
        let operands: Vec<_> = nodes.iter().map(|&node| self.graph[node].operands()).collect();
        let condition = self.value(operands[0][0])?;
        let mut usual = Vec::new();
        for (&node, operands) in nodes.iter().zip(&operands) {
            let value = self.value(operands[2])?;
            usual.push(self.shaped(value, self.varies_by_lane(node)));
        }
        let needed = self.any(condition);
        self.scopes.open(Kind::Rare);
        let mut chosen = Vec::new();
        for (operands, &usual) in operands.iter().zip(&usual) {
            let rare = self.rare_value(operands[1])?;
            chosen.push(self.select(condition, rare, usual));
        }
        let body = self.close_with(&chosen);
        let (results, types) = (self.names_like(&usual), self.types_of(&usual));
        self.scopes.append(format!(
            "{} = scf.if {needed} -> ({types}) {{\n{body}}} else {{\nscf.yield {} : {types}\n}}",
            list(&results),
            list(&usual),
        ));
        for (&node, &result) in nodes.iter().zip(&results) {
            if self.level_of(node) == level {
                self.scopes.remember(level, node, &[result]);
            }
        }
        self.scopes.resume(inner);
        Ok(results)
    }

    /// Whether a condition holds in any lane.
    pub(super) fn any(&mut self, condition: Value) -> Value {
        if !condition.is_vector {
            return condition;
        }
        let text =
            format!("vector.reduction <or>, {condition} : {} into i1", self.type_of(condition));
        self.operation(&[condition], (Bool, false), text)
    }

    /// Ends the innermost region by yielding `values`, and returns its text.
    fn close_with(&mut self, values: &[Value]) -> String {
        self.scopes.append(format!("scf.yield {} : {}", list(values), self.types_of(values)));
        self.scopes.close()
    }

    fn names_like(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| self.scopes.name(value.ty, value.is_vector)).collect()
    }

    fn reduction(&self, node: Node) -> Result<Reduction> {
        let reduction = self.graph.as_reduction(node).cloned();
        reduction.ok_or_else(|| Unsupported("a part of what is not a reduction".into()))
    }
}
