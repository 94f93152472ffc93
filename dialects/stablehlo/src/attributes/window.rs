//! Windows that slide over a padded and dilated tensor.

use runnel_core::Operation;

/// The window of `reduce_window` or `select_and_scatter`, with the defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The size of the window.
    pub window_dimensions: Vec<usize>,
    /// The step between windows.
    pub window_strides: Vec<usize>,
    /// The step between the input's elements, once holes are put between them.
    pub base_dilations: Vec<usize>,
    /// The step between the window's elements.
    pub window_dilations: Vec<usize>,
    /// The padding before and after the dilated input, which may be negative.
    pub padding: Vec<(i64, i64)>,
}

impl Window {
    /// The window of a `reduce_window` or `select_and_scatter`.
    pub fn of(op: &Operation) -> Self {
        let window_dimensions = op.sizes("window_dimensions");
        let rank = window_dimensions.len();
        Self {
            window_dimensions,
            window_strides: steps(op, "window_strides", rank),
            base_dilations: steps(op, "base_dilations", rank),
            window_dilations: steps(op, "window_dilations", rank),
            padding: padding(op, rank),
        }
    }

    /// How many windows fit along dimension `d` of an input of this size.
    pub(crate) fn count(&self, d: usize, size: usize) -> i128 {
        let dilate = |size: usize, step: usize| ((size as i128 - 1) * step as i128 + 1).max(0);
        let (low, high) = self.padding[d];
        let padded = dilate(size, self.base_dilations[d]) + i128::from(low) + i128::from(high);
        let span = dilate(self.window_dimensions[d], self.window_dilations[d]);
        if padded <= 0 || span > padded {
            0
        } else {
            (padded - span) / self.window_strides[d] as i128 + 1
        }
    }

    /// The input's index along `d` under element `offset` of window number `window`, unless that
    /// is padding or a hole.
    pub(crate) fn source(
        &self,
        d: usize,
        window: usize,
        offset: usize,
        size: usize,
    ) -> Option<usize> {
        let start = window as i128 * self.window_strides[d] as i128 - i128::from(self.padding[d].0);
        let dilated = start + offset as i128 * self.window_dilations[d] as i128;
        let step = self.base_dilations[d] as i128;
        (dilated % step == 0 && (0..size as i128).contains(&(dilated / step)))
            .then_some((dilated / step) as usize)
    }
}

/// A list of strides or dilations, which are all 1 if it is absent or empty.
pub(super) fn steps(op: &Operation, name: &str, rank: usize) -> Vec<usize> {
    Some(op.sizes(name)).filter(|steps| !steps.is_empty()).unwrap_or_else(|| vec![1; rank])
}

pub(super) fn padding(op: &Operation, rank: usize) -> Vec<(i64, i64)> {
    match op.integers("padding").as_chunks().0 {
        [] => vec![(0, 0); rank],
        pairs => pairs.iter().map(|&[low, high]| (low, high)).collect(),
    }
}
