//! Writing at positions that are data.

use runnel_ein::{Axis, FloatMode, Node, Role, Source, Var, Write};
use runnel_tensor::{BinaryOp, ElementType};

use super::gather::{Slicing, clamp_starts, shift};
use super::{pick, place, reducer, working_type};
use crate::emit::{Emitter, Sketch, Value};
use crate::scalar_function::ScalarFunction;

/// Widening a stored operand takes two passes over it, and a copy where the update could have been
/// in place. That is too dear if it has this many elements for each one of the updates.
const SPARSE: usize = 8;

/// Combines each element of `updates` into its place in `operands`, if that place exists.
pub(crate) fn scatter(
    emitter: &mut Emitter,
    operands: &[Value],
    indices: Value,
    updates: &[Value],
    slicing: &Slicing,
    combine: &ScalarFunction,
    mode: FloatMode,
) -> Vec<Value> {
    let types: Vec<ElementType> = (0..operands.len()).map(|k| combine.parameter_type(k)).collect();
    let operands: Vec<Value> =
        operands.iter().zip(&types).map(|(&operand, &ty)| emitter.convert(operand, ty)).collect();
    let (sizes, shape) = (emitter.shape(operands[0]), emitter.shape(updates[0]));
    let batching = slicing.slice_batching_dims(shape.len());
    let is_single = |d: usize| shape[d] == 1 || batching.contains(&d);
    let one_slice_each = slicing.point_dims(shape.len()).into_iter().all(is_single);
    if one_slice_each && operands.iter().all(|&operand| emitter.is_generated(operand)) {
        return scatter_by_selecting(emitter, &operands, indices, updates, slicing, combine);
    }
    let windows = slicing.operand_window_dims(sizes.len());
    let role = |d: usize| {
        let along = slicing.window_dims.iter().position(|&w| w == d).map(|w| windows[w]);
        let apart = along.map_or(is_single(d), |along| !slicing.start_map.contains(&along));
        if apart || one_slice_each { Role::Parallel } else { Role::Ordered }
    };
    let axes: Vec<Axis> =
        (0..shape.len()).map(|d| Axis { var: Var::axis(d, shape[d]), role: role(d) }).collect();
    let (elements, terms) = (sizes.iter().product::<usize>(), shape.iter().product::<usize>());
    let wide = working_type(types[0], mode);
    if wide != types[0]
        && !one_slice_each
        && reducer::combiners(combine).is_some_and(|ops| ops == [BinaryOp::Add])
        && (emitter.is_generated(operands[0]) || elements / SPARSE < terms)
    {
        let add = ScalarFunction::new(&[wide; 2], |graph, x| vec![graph.add(x[0], x[1])]);
        let sums = scatter(emitter, &operands, indices, updates, slicing, &add, mode);
        return vec![emitter.convert(sums[0], types[0])];
    }
    emitter.update(&operands, &axes, |sketch, at| {
        let starts = slicing.starts(sketch, indices, sizes.len(), at);
        let position = slicing.locate(sketch, &starts, at);
        let guard = sketch.all_in_bounds(&position, &sizes);
        let old = |(result, &ty)| sketch.load(Source::Result(result), ty, &position);
        let mut arguments: Vec<Node> = types.iter().enumerate().map(old).collect();
        arguments.extend(sketch.read_each(updates, at));
        writes(combine.apply(sketch, &arguments), &position, Some(guard))
    })
}

/// A scatter in which each element of the result knows the one update that could reach it. As a
/// definition it need never be stored, which matters for the one-hot rows in a gradient.
fn scatter_by_selecting(
    emitter: &mut Emitter,
    operands: &[Value],
    indices: Value,
    updates: &[Value],
    slicing: &Slicing,
    combine: &ScalarFunction,
) -> Vec<Value> {
    let (sizes, shape) = (emitter.shape(operands[0]), emitter.shape(updates[0]));
    let windows = slicing.operand_window_dims(sizes.len());
    emitter.define(&sizes, |sketch, at| {
        let mut source = vec![sketch.index(0); shape.len()];
        let batch = pick(at, &slicing.operand_batching_dims);
        place(&mut source, &slicing.slice_batching_dims(shape.len()), &batch);
        let starts = slicing.starts(sketch, indices, sizes.len(), &source);
        let within = shift(sketch, at, &starts, -1);
        let mut slice = vec![1; sizes.len()];
        place(&mut slice, &windows, &pick(&shape, &slicing.window_dims));
        let batch_sizes = pick(&sizes, &slicing.operand_batching_dims);
        place(&mut slice, &slicing.operand_batching_dims, &batch_sizes);
        let reached = sketch.all_in_bounds(&within, &slice);
        place(&mut source, &slicing.window_dims, &pick(&within, &windows));
        let old = sketch.read_each(operands, at);
        let arguments = [old.clone(), sketch.read_each(updates, &source)].concat();
        let new = combine.apply(sketch, &arguments);
        sketch.select_each(reached, &new, &old)
    })
}

/// `operand` with `update` written at the scalars `starts`, moved to lie inside.
pub(crate) fn dynamic_update_slice(
    emitter: &mut Emitter,
    operand: Value,
    update: Value,
    starts: &[Value],
) -> Value {
    let (sizes, slice) = (emitter.shape(operand), emitter.shape(update));
    let clamped = |sketch: &mut Sketch| {
        let starts: Vec<Node> = starts.iter().map(|&start| sketch.read_index(start, &[])).collect();
        clamp_starts(sketch, &starts, &sizes, &slice)
    };
    if sizes == slice {
        return update;
    }
    emitter.update(&[operand], &Axis::parallel(&Var::axes(&slice)), |sketch, at| {
        let starts = clamped(sketch);
        let position = shift(sketch, at, &starts, 1);
        writes(vec![sketch.read(update, at)], &position, None)
    })[0]
}

/// The writing of one value to each result, at one position.
pub(super) fn writes(values: Vec<Node>, position: &[Node], guard: Option<Node>) -> Vec<Write> {
    let write = |(result, value)| Write { result, indices: position.to_vec(), value, guard };
    values.into_iter().enumerate().map(write).collect()
}
