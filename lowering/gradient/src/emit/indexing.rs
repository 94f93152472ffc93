//! Reading and writing at positions that are data.

use runnel_core::Region;
use runnel_stablehlo::{ScatterDimensions, StableHlo};
use runnel_tensor::ElementType::{self, I32, I64, U64};

use super::{Emitter, Term, others};

/// A type that can count to `count`.
pub fn index_type(count: usize) -> ElementType {
    if i32::try_from(count).is_ok() { I32 } else { I64 }
}

/// Indices of this rank that each name one element along `dimension`, in their own row.
pub fn point_numbers(rank: usize, dimension: usize) -> ScatterDimensions {
    ScatterDimensions {
        update_window_dims: Vec::new(),
        inserted_window_dims: vec![dimension],
        input_batching_dims: others(rank, &[dimension]),
        scatter_indices_batching_dims: others(rank, &[dimension]),
        scatter_dims_to_operand_dims: vec![dimension],
        index_vector_dim: rank,
    }
}

impl Emitter {
    /// The row-major position of each element among those that differ only in `dimensions`.
    pub fn positions(&self, shape: &[usize], dimensions: &[usize]) -> Term<'_> {
        let element = index_type(dimensions.iter().map(|&d| shape[d]).product());
        let mut position = None;
        for &d in dimensions {
            let index = self.iota(element, shape, d);
            position =
                Some(position.map_or(index, |outer: Term<'_>| outer * shape[d] as f64 + index));
        }
        position.unwrap_or_else(|| self.zeros(element, shape))
    }
}

impl<'e> Term<'e> {
    /// The index in `shape` of this row-major position.
    pub fn unravel(self, shape: &[usize]) -> Vec<Self> {
        let index = |d: usize| match shape[d] {
            1 => self.zeros(),
            size => {
                let stride: usize = shape[d + 1..].iter().product();
                (self / stride as f64).zip(StableHlo::Remainder, self.filled(size as f64))
            }
        };
        (0..shape.len()).map(index).collect()
    }

    /// Indices as `i64`, in the same order.
    pub fn wide_indices(self) -> Self {
        if self.element() != U64 {
            return self.convert(I64);
        }
        self.zip(StableHlo::Minimum, self.filled_with_integer(i64::MAX.into())).convert(I64)
    }

    pub fn slice_at(self, starts: &[Self], sizes: &[usize]) -> Self {
        let op = self.emitter.op(StableHlo::DynamicSlice, &[&[self], starts].concat());
        op.with("slice_sizes", sizes).gives(self.shaped(sizes))
    }

    pub fn update_at(self, starts: &[Self], update: Self) -> Self {
        let operands = [&[self, update], starts].concat();
        self.emitter.op(StableHlo::DynamicUpdateSlice, &operands).gives(self.ty())
    }

    fn row_starts(self, index: Self) -> Vec<Self> {
        [vec![index], vec![index.zeros(); self.rank() - 1]].concat()
    }

    /// The item `index` along the first dimension.
    pub fn row(self, index: Self) -> Self {
        self.slice_at(&self.row_starts(index), &self.resized(0, 1)).reshape(&self.shape()[1..])
    }

    pub fn with_row(self, index: Self, row: Self) -> Self {
        self.update_at(&self.row_starts(index), row.reshape(&self.resized(0, 1)))
    }

    /// The size in each dimension of the windows that make a tensor of this `shape`.
    pub fn window_sizes(self, numbers: &ScatterDimensions, shape: &[usize]) -> Vec<usize> {
        let mut sizes = vec![1; self.rank()];
        let windows = numbers.as_gather().operand_offset_dims(self.rank());
        windows.iter().zip(&numbers.update_window_dims).for_each(|(&d, &w)| sizes[d] = shape[w]);
        sizes
    }

    /// Reads what a scatter with `numbers` would write from updates of this `shape`.
    pub fn gather(self, indices: Self, numbers: &ScatterDimensions, shape: &[usize]) -> Self {
        (self.emitter.op(StableHlo::Gather, &[self, indices]))
            .with("dimension_numbers", numbers.as_gather().to_attribute())
            .with("slice_sizes", self.window_sizes(numbers, shape))
            .gives(self.shaped(shape))
    }

    pub fn scatter(
        self,
        indices: Self,
        numbers: &ScatterDimensions,
        updates: Self,
        combine: Region,
    ) -> Self {
        (self.emitter.op(StableHlo::Scatter, &[self, indices, updates]))
            .with("scatter_dimension_numbers", numbers.to_attribute())
            .region(combine)
            .gives(self.ty())
    }

    pub fn scatter_add(self, indices: Self, numbers: &ScatterDimensions, updates: Self) -> Self {
        self.scatter(indices, numbers, updates, self.emitter.adder(self.element()))
    }

    /// The element that each of `indices` names along `dimension`, in its own row.
    pub fn take_along(self, dimension: usize, indices: Self) -> Self {
        self.gather(indices, &point_numbers(self.rank(), dimension), &indices.shape())
    }
}
