//! Ops that rearrange elements, and sums.

use std::ops::Range;

use runnel_stablehlo::StableHlo;
use runnel_tensor::{ElementType, TensorType};

use super::{Emitter, Term};

/// How one dimension is padded.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Padding {
    pub low: i64,
    pub high: i64,
    pub interior: i64,
}

impl Padding {
    /// The size of a dimension once only its interior is padded.
    pub fn spread(size: usize, interior: i64) -> i64 {
        size as i64 + (size as i64 - 1).max(0) * interior
    }
}

/// The dimensions below `rank` that are not in `dimensions`.
pub fn others(rank: usize, dimensions: &[usize]) -> Vec<usize> {
    (0..rank).filter(|d| !dimensions.contains(d)).collect()
}

impl Emitter {
    pub fn iota(&self, element: ElementType, shape: &[usize], dimension: usize) -> Term<'_> {
        let op = self.op(StableHlo::Iota, &[]).with("iota_dimension", dimension);
        op.gives(TensorType::new(element, shape))
    }
}

impl Term<'_> {
    pub fn sizes(self, dimensions: &[usize]) -> Vec<usize> {
        let shape = self.shape();
        dimensions.iter().map(|&d| shape[d]).collect()
    }

    /// The shape, with another size in one dimension.
    pub fn resized(self, dimension: usize, size: usize) -> Vec<usize> {
        let mut shape = self.shape();
        shape[dimension] = size;
        shape
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        if self.shape() == shape {
            return self;
        }
        self.emitter.op(StableHlo::Reshape, &[self]).gives(self.shaped(shape))
    }

    pub fn broadcast(self, shape: &[usize], dimensions: &[usize]) -> Self {
        if self.shape() == shape && dimensions.is_sorted() {
            return self;
        }
        let op = self.emitter.op(StableHlo::BroadcastInDim, &[self]);
        op.with("broadcast_dimensions", dimensions).gives(self.shaped(shape))
    }

    /// Repeats this along the `dimensions` of `shape`, which a reduction has removed.
    pub fn restore(self, shape: &[usize], dimensions: &[usize]) -> Self {
        self.broadcast(shape, &others(shape.len(), dimensions))
    }

    /// A scalar repeated to `shape`, or a tensor that has it already.
    pub fn fill(self, shape: &[usize]) -> Self {
        self.broadcast(shape, &Vec::from_iter(0..self.rank()))
    }

    pub fn transpose(self, permutation: &[usize]) -> Self {
        if permutation.is_sorted() {
            return self;
        }
        let op = self.emitter.op(StableHlo::Transpose, &[self]).with("permutation", permutation);
        op.gives(self.shaped(&self.sizes(permutation)))
    }

    /// Puts the dimensions in the order of their `places`.
    pub fn arrange(self, places: &[usize]) -> Self {
        let mut permutation = Vec::from_iter(0..places.len());
        permutation.sort_by_key(|&d| places[d]);
        self.transpose(&permutation)
    }

    /// Merges `dimensions`, in row-major order, into a first one.
    pub fn flatten_to_front(self, dimensions: &[usize]) -> Self {
        let kept = others(self.rank(), dimensions);
        let length = self.sizes(dimensions).iter().product();
        let shape = [vec![length], self.sizes(&kept)].concat();
        self.transpose(&[dimensions, &kept].concat()).reshape(&shape)
    }

    pub fn reverse(self, dimensions: &[usize]) -> Self {
        if dimensions.is_empty() {
            return self;
        }
        self.emitter.op(StableHlo::Reverse, &[self]).with("dimensions", dimensions).gives(self.ty())
    }

    pub fn slice(self, starts: &[usize], limits: &[usize], strides: &[usize]) -> Self {
        let size = |d: usize| (limits[d] - starts[d]).div_ceil(strides[d]);
        let shape: Vec<usize> = (0..starts.len()).map(size).collect();
        if shape == self.shape() {
            return self;
        }
        let op = self.emitter.op(StableHlo::Slice, &[self]).with("start_indices", starts);
        op.with("limit_indices", limits).with("strides", strides).gives(self.shaped(&shape))
    }

    pub fn part(self, dimension: usize, range: Range<usize>) -> Self {
        let mut starts = vec![0; self.rank()];
        starts[dimension] = range.start;
        self.slice(&starts, &self.resized(dimension, range.end), &vec![1; starts.len()])
    }

    pub fn join(self, dimension: usize, other: Self) -> Self {
        let shape = self.resized(dimension, self.shape()[dimension] + other.shape()[dimension]);
        let op = self.emitter.op(StableHlo::Concatenate, &[self, other]);
        op.with("dimension", dimension).gives(self.shaped(&shape))
    }

    pub fn pad_with(self, filler: Self, padding: &[Padding]) -> Self {
        if padding.iter().all(|&it| it == Padding::default()) {
            return self;
        }
        let size = |(size, it): (usize, &Padding)| {
            (Padding::spread(size, it.interior) + it.low + it.high) as usize
        };
        let shape: Vec<usize> = self.shape().into_iter().zip(padding).map(size).collect();
        let list = |field: fn(&Padding) -> i64| padding.iter().map(field).collect::<Vec<_>>();
        (self.emitter.op(StableHlo::Pad, &[self, filler]))
            .with("edge_padding_low", list(|it| it.low))
            .with("edge_padding_high", list(|it| it.high))
            .with("interior_padding", list(|it| it.interior))
            .gives(self.shaped(&shape))
    }

    pub fn pad(self, padding: &[Padding]) -> Self {
        self.pad_with(self.emitter.zeros(self.element(), &[]), padding)
    }

    /// Adds zeros at the end of each dimension, to reach `shape`.
    pub fn pad_to(self, shape: &[usize]) -> Self {
        let sizes = self.shape();
        let grow =
            |d: usize| Padding { high: shape[d] as i64 - sizes[d] as i64, ..Padding::default() };
        self.pad(&(0..shape.len()).map(grow).collect::<Vec<_>>())
    }

    pub fn sum(self, dimensions: &[usize]) -> Self {
        if dimensions.is_empty() {
            return self;
        }
        let (emitter, element) = (self.emitter, self.element());
        let shape = self.sizes(&others(self.rank(), dimensions));
        (emitter.op(StableHlo::Reduce, &[self, emitter.zeros(element, &[])]))
            .with("dimensions", dimensions)
            .region(emitter.adder(element))
            .gives(self.shaped(&shape))
    }

    pub fn total(self) -> Self {
        self.sum(&Vec::from_iter(0..self.rank()))
    }
}
