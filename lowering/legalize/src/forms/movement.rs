//! Operations that only move elements, to places that are known at compile time.

use std::collections::BTreeMap;

use runnel_ein::{Axis, Graph, Node, Var, Write};
use runnel_tensor::{Comparison, ElementType, Scalar};

use super::{pick, place, replaced};
use crate::emit::{Emitter, Sketch, Value};

/// Every element of a concatenation by selects reads every piece, so many pieces are copied instead.
const MOST_SELECTED_PIECES: usize = 8;

/// The most pieces that one formula copies.
const MOST_COPIED_PIECES: usize = 32;

/// Where the elements of one dimension go when it is padded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Spread {
    /// Element `i` goes to `low + i * step`.
    Fixed { low: i64, step: i64 },
    /// The same, where `low` is the element at `index` of a tensor.
    Shifted { lows: Value, index: [usize; 2], step: i64 },
    /// The same, where `low` and `step - 1` are elements of two vectors, by dimension.
    Variable { lows: Value, gaps: Value },
}

/// The tensor of this shape whose elements are those of `operand` at `source(indices)`.
pub(crate) fn view(
    emitter: &mut Emitter,
    operand: Value,
    shape: &[usize],
    source: impl FnOnce(&mut Graph, &[Node]) -> Vec<Node>,
) -> Value {
    emitter.define_one(shape, |sketch, at| {
        let indices = source(sketch, at);
        sketch.read(operand, &indices)
    })
}

pub(crate) fn splat(emitter: &mut Emitter, value: Scalar, shape: &[usize]) -> Value {
    emitter.define_one(shape, |sketch, _| sketch.constant(value))
}

pub(crate) fn iota(
    emitter: &mut Emitter,
    ty: ElementType,
    shape: &[usize],
    dimension: usize,
) -> Value {
    emitter.define_one(shape, |sketch, at| sketch.convert(at[dimension], ty))
}

/// Dimension `d` of `operand` becomes `dimensions[d]` of the result.
pub(crate) fn broadcast(
    emitter: &mut Emitter,
    operand: Value,
    dimensions: &[usize],
    shape: &[usize],
) -> Value {
    let sizes = emitter.shape(operand);
    view(emitter, operand, shape, |graph, at| {
        let index =
            |(&size, &to): (&usize, &usize)| if size == 1 { graph.index(0) } else { at[to] };
        sizes.iter().zip(dimensions).map(index).collect()
    })
}

/// Dimension `d` of the result is `permutation[d]` of `operand`.
pub(crate) fn transpose(emitter: &mut Emitter, operand: Value, permutation: &[usize]) -> Value {
    let shape = pick(&emitter.shape(operand), permutation);
    view(emitter, operand, &shape, |_, at| {
        let mut indices = at.to_vec();
        place(&mut indices, permutation, at);
        indices
    })
}

pub(crate) fn reshape(emitter: &mut Emitter, operand: Value, shape: &[usize]) -> Value {
    let from = emitter.shape(operand);
    view(emitter, operand, shape, |graph, at| {
        // Runs of dimensions with equal products are independent, and simplest taken apart.
        let mut indices = Vec::with_capacity(from.len());
        let mut start = 0;
        while indices.len() < from.len() {
            let (first, mut last, mut end) = (indices.len(), indices.len() + 1, start);
            let (mut needed, mut covered) = (from[first], 1);
            while needed != covered {
                if covered < needed {
                    covered *= shape[end];
                    end += 1;
                } else {
                    needed *= from[last];
                    last += 1;
                }
            }
            let position = graph.linearize(&at[start..end], &shape[start..end]);
            indices.extend(graph.delinearize(position, &from[first..last]));
            start = end;
        }
        indices
    })
}

pub(crate) fn slice(
    emitter: &mut Emitter,
    operand: Value,
    starts: &[i64],
    strides: &[i64],
    shape: &[usize],
) -> Value {
    view(emitter, operand, shape, |graph, at| {
        (0..at.len()).map(|d| graph.affine([(at[d], strides[d])], starts[d])).collect()
    })
}

pub(crate) fn reverse(emitter: &mut Emitter, operand: Value, dimensions: &[usize]) -> Value {
    let shape = emitter.shape(operand);
    view(emitter, operand, &shape, |graph, at| {
        let mut indices = at.to_vec();
        for &d in dimensions {
            indices[d] = graph.affine([(at[d], -1)], shape[d] as i64 - 1);
        }
        indices
    })
}

/// `operand` spread out over `shape`, with the scalar `filler` wherever none of it lands.
pub(crate) fn pad(
    emitter: &mut Emitter,
    operand: Value,
    filler: Value,
    spreads: &[Spread],
    shape: &[usize],
) -> Value {
    let sizes = emitter.shape(operand);
    emitter.define_one(shape, |sketch, at| {
        let mut inside = sketch.bool(true);
        let mut indices = Vec::with_capacity(at.len());
        for (dimension, &spread) in spreads.iter().enumerate() {
            let (index, on_element) = unspread(sketch, at[dimension], spread, dimension);
            let in_bounds = sketch.in_bounds(index, sizes[dimension]);
            let present = sketch.and(in_bounds, on_element);
            inside = sketch.and(inside, present);
            indices.push(index);
        }
        let (element, filler) = (sketch.read(operand, &indices), sketch.read(filler, &[]));
        let filler = sketch.convert_like(filler, element);
        sketch.select(inside, element, filler)
    })
}

/// The element at or before a padded position, and whether it is exactly there.
pub(super) fn unspread(
    sketch: &mut Sketch,
    position: Node,
    spread: Spread,
    dimension: usize,
) -> (Node, Node) {
    let mut entry = |tensor: Value, index: &[usize]| {
        let index: Vec<Node> = index.iter().map(|&i| sketch.index(i as i64)).collect();
        sketch.read_index(tensor, &index)
    };
    let (low, step) = match spread {
        Spread::Fixed { low, step } => (sketch.index(low), sketch.index(step)),
        Spread::Shifted { lows, index, step } => (entry(lows, &index), sketch.index(step)),
        Spread::Variable { lows, gaps } => {
            let (low, gap) = (entry(lows, &[dimension]), entry(gaps, &[dimension]));
            (low, sketch.offset(gap, 1))
        }
    };
    let distance = sketch.affine([(position, 1), (low, -1)], 0);
    let (index, rest) = match spread {
        Spread::Fixed { step: 1, .. } | Spread::Shifted { step: 1, .. } => {
            (distance, sketch.index(0))
        }
        Spread::Fixed { step, .. } | Spread::Shifted { step, .. } => {
            (sketch.floor_div(distance, step), sketch.modulo(distance, step))
        }
        Spread::Variable { .. } => {
            let index = sketch.div(distance, step);
            let landed = sketch.mul(index, step);
            (index, sketch.sub(distance, landed))
        }
    };
    let zero = sketch.index(0);
    (index, sketch.compare(Comparison::Eq, rest, zero))
}

/// A tensor and where it starts in a concatenation.
type Piece = (Value, usize);

pub(crate) fn concatenate(
    emitter: &mut Emitter,
    operands: &[Value],
    dimension: usize,
    shape: &[usize],
) -> Value {
    let mut by_size: BTreeMap<usize, Vec<Piece>> = BTreeMap::new();
    let mut pieces = Vec::new();
    let mut start = 0;
    for &operand in operands {
        let size = emitter.shape(operand)[dimension];
        if size > 0 {
            pieces.push((operand, start));
            by_size.entry(size).or_default().push((operand, start));
        }
        start += size;
    }
    if (1..=MOST_SELECTED_PIECES).contains(&pieces.len()) {
        return emitter
            .define_one(shape, |sketch, at| select_piece(sketch, &pieces, dimension, at));
    }
    let zero = Scalar::zero(emitter.ty(operands[0]).element);
    let mut result = splat(emitter, zero, shape);
    for (size, pieces) in by_size {
        for pieces in pieces.chunks(MOST_COPIED_PIECES) {
            result = copy_pieces(emitter, result, pieces, dimension, size);
        }
    }
    result
}

fn select_piece(sketch: &mut Sketch, pieces: &[Piece], dimension: usize, at: &[Node]) -> Node {
    if let [(piece, start)] = *pieces {
        let index = sketch.offset(at[dimension], -(start as i64));
        return sketch.read(piece, &replaced(at, dimension, index));
    }
    let (before, after) = pieces.split_at(pieces.len() / 2);
    let border = sketch.index(after[0].1 as i64);
    let is_before = sketch.compare(Comparison::Lt, at[dimension], border);
    let [before, after] = [before, after].map(|half| select_piece(sketch, half, dimension, at));
    sketch.select(is_before, before, after)
}

fn copy_pieces(
    emitter: &mut Emitter,
    target: Value,
    pieces: &[Piece],
    dimension: usize,
    size: usize,
) -> Value {
    let vars = Var::axes(&replaced(&emitter.shape(target), dimension, size));
    emitter.update(&[target], &Axis::parallel(&vars), |sketch, at| {
        let copy = |&(piece, start): &Piece| {
            let indices = replaced(at, dimension, sketch.offset(at[dimension], start as i64));
            Write { result: 0, indices, value: sketch.read(piece, at), guard: None }
        };
        pieces.iter().map(copy).collect()
    })[0]
}

/// `options[index]`, where any index past the last option means the last.
pub(crate) fn choose(graph: &mut Graph, index: Node, options: &[Node]) -> Node {
    let Some((&last, earlier)) = options.split_last() else { return index };
    earlier.iter().enumerate().rfold(last, |otherwise, (position, &option)| {
        let position = graph.index(position as i64);
        let chosen = graph.compare(Comparison::Eq, index, position);
        graph.select(chosen, option, otherwise)
    })
}
