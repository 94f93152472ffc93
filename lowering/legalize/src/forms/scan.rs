//! Cumulative reductions, in linear time.

use runnel_ein::{Axis, Node, Reducer, Role, Source, Var};
use runnel_tensor::{BinaryOp, Comparison, ElementType, Scalar};

use super::reduction::Folding;
use super::scatter::writes;
use super::{movement, reducer, replaced};
use crate::emit::{Emitter, Sketch, Value};
use crate::scalar_function::ScalarFunction;

/// A running sum of more floats than this is restarted from accurate totals of blocks.
const LONGEST_RUNNING_SUM: usize = 2048;

/// The length of those blocks.
const BLOCK: usize = 256;

/// The dimension that a scan runs along, and which way.
#[derive(Clone, Copy, Debug)]
pub(super) struct Course {
    pub dimension: usize,
    pub backwards: bool,
}

/// Whether taking in the initial value more than once changes nothing, as padding with it does.
pub(super) fn ignores_padding(emitter: &Emitter, folding: Folding) -> bool {
    use BinaryOp::{And, Max, Min, Or};
    let idempotent = |ops: Vec<BinaryOp>| ops.iter().all(|op| matches!(op, Min | Max | And | Or));
    let constant =
        |(part, &value)| Some(emitter.as_splat(value)?.convert(folding.body.parameter_type(part)));
    let initial: Option<Vec<Scalar>> = folding.initial.iter().enumerate().map(constant).collect();
    let is_fixed_point = |initial: Vec<Scalar>| {
        let twice = folding.body.evaluate(&initial.repeat(2));
        twice.is_some_and(|twice| twice.iter().zip(initial).all(|(&x, y)| reducer::alike(x, y)))
    };
    reducer::combiners(folding.body).is_some_and(idempotent) || initial.is_some_and(is_fixed_point)
}

/// The reduction of each element and all that come before it on the course.
pub(super) fn scan(
    emitter: &mut Emitter,
    inputs: &[Value],
    course: Course,
    folding: Folding,
) -> Vec<Value> {
    let Some(ops) = reducer::combiners(folding.body) else {
        let start = |sketch: &mut Sketch, _: &[Node], _| folding.initial_state(sketch);
        return run(emitter, inputs, course, usize::MAX, folding.body, start);
    };
    let scan_part = |(part, &op): (usize, &BinaryOp)| {
        let ty = folding.body.parameter_type(part);
        let [input, initial] = [inputs[part], folding.initial[part]].map(|value| {
            let value = emitter.convert(value, ty);
            emitter.convert(value, folding.accumulator(op, ty))
        });
        let result = scan_by(emitter, op, input, initial, course);
        emitter.convert(result, ty)
    };
    ops.iter().enumerate().map(scan_part).collect()
}

fn scan_by(
    emitter: &mut Emitter,
    op: BinaryOp,
    input: Value,
    initial: Value,
    course: Course,
) -> Value {
    let (ty, Course { dimension, .. }) = (emitter.ty(input), course);
    let body = ScalarFunction::new(&[ty.element; 2], |graph, x| vec![graph.binary(op, x[0], x[1])]);
    let length = ty.shape[dimension];
    if length <= LONGEST_RUNNING_SUM || op != BinaryOp::Add || !ty.element.is_float() {
        let start = |sketch: &mut Sketch, _: &[Node], _| vec![sketch.read(initial, &[])];
        return run(emitter, &[input], course, length, &body, start)[0];
    }
    // Element `b` is the total of block `b - 1`, so that its scan is where block `b` starts.
    let shape = replaced(&ty.shape, dimension, length.div_ceil(BLOCK));
    let totals = emitter.define_one(&shape, |sketch, at| {
        let var = Var::reduced(0, BLOCK);
        let within = sketch.var(var);
        let step = sketch.affine([(at[dimension], BLOCK as i64), (within, 1)], -(BLOCK as i64));
        let index = course.index(sketch, step, length);
        let term = sketch.read(input, &replaced(at, dimension, index));
        let total = sketch.sum(&[var], term);
        let identity = Reducer::identity(op, ty.element).unwrap_or(Scalar::zero(ty.element));
        let (identity, is_first) = (sketch.constant(identity), is_zero(sketch, at[dimension]));
        sketch.select(is_first, identity, total)
    });
    let starts = scan_by(emitter, op, totals, initial, Course { dimension, backwards: false });
    run(emitter, &[input], course, BLOCK, &body, |sketch, at, block| {
        vec![sketch.read(starts, &replaced(at, dimension, block))]
    })[0]
}

/// Runs through each block in order, from the state that `start` gives for a position and a block.
fn run(
    emitter: &mut Emitter,
    inputs: &[Value],
    course: Course,
    block: usize,
    body: &ScalarFunction,
    start: impl FnOnce(&mut Sketch, &[Node], Node) -> Vec<Node>,
) -> Vec<Value> {
    let (shape, dimension) = (emitter.shape(inputs[0]), course.dimension);
    let (length, block) = (shape[dimension], block.min(shape[dimension]));
    let types: Vec<ElementType> = (0..inputs.len()).map(|part| body.parameter_type(part)).collect();
    let blank = |&ty: &ElementType| movement::splat(emitter, Scalar::zero(ty), &shape);
    let blanks: Vec<Value> = types.iter().map(blank).collect();
    let mut axes = Axis::parallel(&Var::axes(&replaced(&shape, dimension, length.div_ceil(block))));
    axes.push(Axis { var: Var::axis(shape.len(), block), role: Role::Ordered });
    emitter.update(&blanks, &axes, |sketch, at| {
        let (within, at) = (at[shape.len()], &at[..shape.len()]);
        let [position, before] = [0, -1].map(|offset| {
            let step = sketch.affine([(at[dimension], block as i64), (within, 1)], offset);
            replaced(at, dimension, course.index(sketch, step, length))
        });
        let previous = |(part, &ty)| sketch.load(Source::Result(part), ty, &before);
        let previous: Vec<Node> = types.iter().enumerate().map(previous).collect();
        let (first, is_first) = (start(sketch, at, at[dimension]), is_zero(sketch, within));
        let mut sides =
            [sketch.select_each(is_first, &first, &previous), sketch.read_each(inputs, &position)];
        if course.backwards {
            sides.reverse();
        }
        let guard = sketch.in_bounds(position[dimension], length);
        writes(body.apply(sketch, &sides.concat()), &position, Some(guard))
    })
}

impl Course {
    /// The index that is reached after `step` steps.
    fn index(self, sketch: &mut Sketch, step: Node, length: usize) -> Node {
        if self.backwards { sketch.affine([(step, -1)], length as i64 - 1) } else { step }
    }
}

fn is_zero(sketch: &mut Sketch, index: Node) -> Node {
    let zero = sketch.index(0);
    sketch.compare(Comparison::Eq, index, zero)
}
