//! Reading at positions that are data.

use runnel_ein::Node;

use super::{other_dimensions, pick};
use crate::emit::{Emitter, Sketch, Value};

/// How a gather or a scatter relates an operand, its start indices, and the tensor of slices.
#[derive(Clone, Debug)]
pub(crate) struct Slicing {
    /// The dimensions of the slices that run inside one slice.
    pub window_dims: Vec<usize>,
    /// The dimensions of the operand that a slice lacks, batching dimensions apart.
    pub collapsed_dims: Vec<usize>,
    pub operand_batching_dims: Vec<usize>,
    pub index_batching_dims: Vec<usize>,
    /// The dimension of the operand that each part of a start index is for.
    pub start_map: Vec<usize>,
    /// The dimension of the indices along which the parts of one start index lie.
    pub index_vector_dim: usize,
}

impl Slicing {
    /// The dimension of the operand that each of `window_dims` runs along.
    pub(super) fn operand_window_dims(&self, rank: usize) -> Vec<usize> {
        other_dimensions(rank, &[&self.collapsed_dims, &self.operand_batching_dims])
    }

    /// The dimensions of the slices, of this rank, that tell one slice from another.
    pub(super) fn point_dims(&self, rank: usize) -> Vec<usize> {
        other_dimensions(rank, &[&self.window_dims])
    }

    /// The dimension of the slices that each of `operand_batching_dims` goes with.
    pub(super) fn slice_batching_dims(&self, rank: usize) -> Vec<usize> {
        let points = self.point_dims(rank);
        let dimension = |&d: &usize| points[d - usize::from(d > self.index_vector_dim)];
        self.index_batching_dims.iter().map(dimension).collect()
    }

    /// For each of the operand's dimensions, where the slice that holds element `at` starts.
    pub(super) fn starts(
        &self,
        sketch: &mut Sketch,
        indices: Value,
        rank: usize,
        at: &[Node],
    ) -> Vec<Node> {
        let point = pick(at, &self.point_dims(at.len()));
        let mut starts = vec![sketch.index(0); rank];
        for (part, &dimension) in self.start_map.iter().enumerate() {
            let mut position = point.clone();
            if sketch.rank(indices) > point.len() {
                position.insert(self.index_vector_dim, sketch.index(part as i64));
            }
            starts[dimension] = sketch.read_index(indices, &position);
        }
        starts
    }

    /// The element of the operand that goes with element `at` of the slices.
    pub(super) fn locate(&self, sketch: &mut Sketch, starts: &[Node], at: &[Node]) -> Vec<Node> {
        let mut position = starts.to_vec();
        let batching = self.operand_batching_dims.iter().copied();
        let batching = batching.zip(self.slice_batching_dims(at.len()));
        let windows = self.operand_window_dims(starts.len()).into_iter();
        for (to, from) in windows.zip(self.window_dims.iter().copied()).chain(batching) {
            position[to] = sketch.affine([(position[to], 1), (at[from], 1)], 0);
        }
        position
    }
}

pub(crate) fn gather(
    emitter: &mut Emitter,
    operand: Value,
    indices: Value,
    slicing: &Slicing,
    shape: &[usize],
) -> Value {
    let sizes = emitter.shape(operand);
    let mut slice = vec![1; sizes.len()];
    let windows = slicing.operand_window_dims(sizes.len());
    super::place(&mut slice, &windows, &pick(shape, &slicing.window_dims));
    emitter.define_one(shape, |sketch, at| {
        let starts = slicing.starts(sketch, indices, sizes.len(), at);
        let starts = clamp_starts(sketch, &starts, &sizes, &slice);
        let position = slicing.locate(sketch, &starts, at);
        sketch.read(operand, &position)
    })
}

/// The slice of this shape that starts at the scalars `starts`, moved to lie inside `operand`.
pub(crate) fn dynamic_slice(
    emitter: &mut Emitter,
    operand: Value,
    starts: &[Value],
    shape: &[usize],
) -> Value {
    let sizes = emitter.shape(operand);
    emitter.define_one(shape, |sketch, at| {
        let starts: Vec<Node> = starts.iter().map(|&start| sketch.read_index(start, &[])).collect();
        let starts = clamp_starts(sketch, &starts, &sizes, shape);
        let position = shift(sketch, at, &starts, 1);
        sketch.read(operand, &position)
    })
}

/// Moves the start of a slice so that all of it lies inside a tensor of these sizes.
pub(super) fn clamp_starts(
    sketch: &mut Sketch,
    starts: &[Node],
    sizes: &[usize],
    slice: &[usize],
) -> Vec<Node> {
    let clamp =
        |d: usize| sketch.clamp_index(starts[d], 0, sizes[d].saturating_sub(slice[d]) as i64);
    (0..starts.len()).map(clamp).collect()
}

/// `at + sign * starts`.
pub(super) fn shift(sketch: &mut Sketch, at: &[Node], starts: &[Node], sign: i64) -> Vec<Node> {
    at.iter().zip(starts).map(|(&i, &start)| sketch.affine([(i, 1), (start, sign)], 0)).collect()
}
