//! Reductions along whole dimensions.

use runnel_ein::{FloatMode, Node, Reducer, Reduction, Var};
use runnel_tensor::{BinaryOp, ElementType};

use super::{other_dimensions, pick, place, reduced_vars, reducer, working_type};
use crate::emit::{Emitter, Sketch, Value};
use crate::scalar_function::ScalarFunction;

/// What a reduction starts from, and how it takes in a term.
#[derive(Clone, Copy)]
pub(crate) struct Folding<'a> {
    /// One scalar for each part of the state.
    pub initial: &'a [Value],
    /// From the parts of the state and then those of a term, to the parts of the state.
    pub body: &'a ScalarFunction,
    pub mode: FloatMode,
}

pub(crate) fn reduce(
    emitter: &mut Emitter,
    inputs: &[Value],
    dimensions: &[usize],
    folding: Folding,
) -> Vec<Value> {
    let sizes = emitter.shape(inputs[0]);
    let kept = other_dimensions(sizes.len(), &[dimensions]);
    let reduced = other_dimensions(sizes.len(), &[&kept]);
    let vars = reduced_vars(pick(&sizes, &reduced));
    emitter.define(&pick(&sizes, &kept), |sketch, at| {
        let mut position = vec![sketch.index(0); sizes.len()];
        place(&mut position, &kept, at);
        place(&mut position, &reduced, &sketch.vars(&vars));
        let terms = sketch.read_each(inputs, &position);
        folding.over(sketch, &vars, &terms)
    })
}

impl Folding<'_> {
    /// The final state after `terms` at every value of `vars`.
    pub(super) fn over(&self, sketch: &mut Sketch, vars: &[Var], terms: &[Node]) -> Vec<Node> {
        let initial = self.initial_state(sketch);
        let terms = self.promoted(sketch, terms);
        let vars: Vec<Var> = vars.iter().copied().filter(|var| var.extent != 1).collect();
        if vars.iter().any(|var| var.extent == 0) {
            return initial;
        }
        if let Some(ops) = reducer::combiners(self.body) {
            let part = |k: usize| self.combine(sketch, ops[k], &vars, terms[k], initial[k]);
            return (0..ops.len()).map(part).collect();
        }
        let Some(&owner) = vars.first() else {
            return self.body.apply(sketch, &[initial, terms].concat());
        };
        if let Some(best) = self.arg_extreme(sketch, &vars, &terms, &initial) {
            return best;
        }
        let state = |part: usize| sketch.state(owner, part, self.body.parameter_type(part));
        let state: Vec<Node> = (0..terms.len()).map(state).collect();
        let next = self.body.apply(sketch, &[state, terms].concat());
        sketch.reduce(Reduction::new(Reducer::Fold, &vars, &[initial, next].concat()))
    }

    pub(super) fn initial_state(&self, sketch: &mut Sketch) -> Vec<Node> {
        let initial = sketch.read_each(self.initial, &[]);
        self.promoted(sketch, &initial)
    }

    /// The type that a part of the state is kept in while `op` combines it.
    pub(super) fn accumulator(&self, op: BinaryOp, ty: ElementType) -> ElementType {
        if matches!(op, BinaryOp::Add | BinaryOp::Mul) { working_type(ty, self.mode) } else { ty }
    }

    fn promoted(&self, sketch: &mut Sketch, parts: &[Node]) -> Vec<Node> {
        let promote = |(part, &node)| sketch.convert(node, self.body.parameter_type(part));
        parts.iter().enumerate().map(promote).collect()
    }

    fn combine(
        &self,
        sketch: &mut Sketch,
        op: BinaryOp,
        vars: &[Var],
        term: Node,
        initial: Node,
    ) -> Node {
        let ty = sketch.ty(term);
        let neutral = sketch.as_constant(initial) == Reducer::identity(op, ty);
        let [term, initial] = [term, initial].map(|x| sketch.convert(x, self.accumulator(op, ty)));
        let total = if vars.is_empty() { term } else { sketch.combine_over(op, vars, term) };
        // A lone -0 must still become +0 when it is added to zero.
        let droppable = !vars.is_empty() || self.mode != FloatMode::Strict;
        let total = if neutral && droppable { total } else { sketch.binary(op, initial, total) };
        sketch.convert(total, ty)
    }

    /// The best value and its position, if that is what is being looked for.
    fn arg_extreme(
        &self,
        sketch: &mut Sketch,
        vars: &[Var],
        terms: &[Node],
        initial: &[Node],
    ) -> Option<Vec<Node>> {
        let (&[var], &[value, position]) = (vars, terms) else { return None };
        let (index, position_type) = (sketch.var(var), sketch.ty(position));
        if !sketch.range(index).fits(position_type)
            || sketch.convert(index, position_type) != position
        {
            return None;
        }
        let from_zero = sketch.as_constant(initial[1]).is_some_and(|start| start.bits() == 0);
        let reducer = reducer::arg_extreme(self.body, from_zero)?;
        let mut best = sketch.reduce(Reduction::new(reducer, vars, &[value]));
        best[1] = sketch.convert(best[1], position_type);
        let op = if reducer == Reducer::ArgMin { BinaryOp::Min } else { BinaryOp::Max };
        if from_zero && sketch.as_constant(initial[0]) == Reducer::identity(op, sketch.ty(value)) {
            return Some(best);
        }
        Some(self.body.apply(sketch, &[initial, &best].concat()))
    }
}
