//! Tensors in host memory.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ElementType, Scalar};

/// The most dimensions that a program or a file may give a tensor. NumPy has the same limit.
pub const MAX_RANK: usize = 64;

/// An element type and a static shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    /// The type of each element.
    pub element: ElementType,
    /// The size of each dimension, outermost first.
    pub shape: Vec<usize>,
}

impl TensorType {
    /// A tensor type.
    pub fn new(element: ElementType, shape: impl Into<Vec<usize>>) -> Self {
        Self { element, shape: shape.into() }
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements, saturating at `usize::MAX`.
    pub fn element_count(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| size.saturating_mul(count))
    }

    /// The size in memory, saturating at `usize::MAX`.
    pub fn bytes(&self) -> usize {
        self.element_count().saturating_mul(self.element.bytes())
    }

    /// The distance in elements between neighbours along each dimension, in row-major order.
    pub fn strides(&self) -> Vec<usize> {
        let mut strides = vec![1usize; self.rank()];
        for dimension in (1..self.rank()).rev() {
            strides[dimension - 1] = strides[dimension].saturating_mul(self.shape[dimension]);
        }
        strides
    }

    /// Every index, in row-major order.
    pub fn indices(&self) -> Indices {
        Indices::new(&self.shape)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tensor<")?;
        self.shape.iter().try_for_each(|size| write!(f, "{size}x"))?;
        write!(f, "{}>", self.element)
    }
}

/// An iterator over the indices of a shape, in row-major order.
#[derive(Clone, Debug)]
pub struct Indices {
    shape: Vec<usize>,
    next: Option<Vec<usize>>,
}

impl Indices {
    /// The indices of `shape`.
    pub fn new(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), next: (!shape.contains(&0)).then(|| vec![0; shape.len()]) }
    }
}

impl Iterator for Indices {
    type Item = Vec<usize>;

    fn next(&mut self) -> Option<Vec<usize>> {
        let current = self.next.take()?;
        if let Some(moving) = (0..current.len()).rfind(|&d| current[d] + 1 < self.shape[d]) {
            let mut next = current.clone();
            next[moving] += 1;
            next[moving + 1..].fill(0);
            self.next = Some(next);
        }
        Some(current)
    }
}

/// Data whose length does not suit its type.
#[derive(Debug, thiserror::Error)]
#[error("{ty} takes {} bytes, not {bytes}", ty.bytes())]
pub struct SizeError {
    ty: TensorType,
    bytes: usize,
}

/// The unit of allocation, which aligns a tensor to a cache line.
#[derive(Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// A dense, row-major, little-endian tensor. Clones share their data until one is written to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    ty: TensorType,
    lines: Arc<Vec<Line>>,
}

impl Tensor {
    /// A tensor whose bits are all zero. Like every constructor but [`try_zeros`](Self::try_zeros),
    /// it panics if memory runs out.
    pub fn zeros(ty: TensorType) -> Self {
        let bytes = ty.bytes();
        Self::try_zeros(ty)
            .unwrap_or_else(|| panic!("out of memory: could not allocate {bytes} bytes"))
    }

    /// A tensor whose bits are all zero, if there is memory for it.
    pub fn try_zeros(ty: TensorType) -> Option<Self> {
        let lines = bytemuck::try_zeroed_vec(ty.bytes().div_ceil(size_of::<Line>())).ok()?;
        Some(Self { ty, lines: Arc::new(lines) })
    }

    /// A tensor with a copy of `bytes`, which hold its elements as [`ElementType`] describes.
    pub fn from_bytes(ty: TensorType, bytes: &[u8]) -> Result<Self, SizeError> {
        if bytes.len() != ty.bytes() {
            return Err(SizeError { ty, bytes: bytes.len() });
        }
        let mut tensor = Self::zeros(ty);
        tensor.bytes_mut().copy_from_slice(bytes);
        Ok(tensor)
    }

    /// A tensor whose element at each row-major position is `element(position)`.
    pub fn from_fn(ty: TensorType, mut element: impl FnMut(usize) -> Scalar) -> Self {
        let mut tensor = Self::zeros(ty);
        for position in 0..tensor.ty.element_count() {
            tensor.set(position, element(position));
        }
        tensor
    }

    /// A tensor with no dimensions.
    pub fn scalar(value: Scalar) -> Self {
        Self::from_fn(TensorType::new(value.ty(), []), |_| value)
    }

    /// The type.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The data, aligned to 64 bytes.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.ty.bytes()]
    }

    /// The data, for writing.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let lines: &mut Vec<Line> = Arc::make_mut(&mut self.lines);
        &mut bytemuck::cast_slice_mut(lines)[..self.ty.bytes()]
    }

    /// Whether a clone shares the data, so that writing to it would make a copy first.
    #[doc(hidden)]
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.lines) > 1
    }

    /// The same bytes under another type of the same size.
    pub fn reinterpret(self, ty: TensorType) -> Result<Self, SizeError> {
        match self.ty.bytes() {
            bytes if bytes == ty.bytes() => Ok(Self { ty, lines: self.lines }),
            bytes => Err(SizeError { ty, bytes }),
        }
    }

    /// The tensor with each element converted to `element`.
    pub fn convert(&self, element: ElementType) -> Self {
        if element == self.ty.element {
            return self.clone();
        }
        Self::from_fn(TensorType::new(element, self.ty.shape.clone()), |position| {
            self.get(position)
        })
    }

    /// The row-major position of `index`.
    pub fn position(&self, index: &[usize]) -> usize {
        index.iter().zip(&self.ty.shape).fold(0, |position, (i, size)| position * size + i)
    }

    /// The element at a row-major position, which must be in range.
    pub fn get(&self, position: usize) -> Scalar {
        let size = self.ty.element.bytes();
        Scalar::from_le_bytes(self.ty.element, &self.bytes()[position * size..][..size])
    }

    /// Stores `value`, converted to the element type, at a position which must be in range.
    pub fn set(&mut self, position: usize, value: Scalar) {
        let size = self.ty.element.bytes();
        let bits = value.convert(self.ty.element).bits().to_le_bytes();
        self.bytes_mut()[position * size..][..size].copy_from_slice(&bits[..size]);
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.ty.element_count()).map(|position| self.get(position))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 64;
        let elements: Vec<_> = self.elements().take(SHOWN).map(|x| x.to_string()).collect();
        let rest = if self.ty.element_count() > SHOWN { ", ..." } else { "" };
        write!(f, "[{}{rest}] : {}", elements.join(", "), self.ty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_follow_the_order_of_memory() {
        let ty = TensorType::new(ElementType::I4, [2, 3]);
        let tensor = Tensor::from_fn(ty.clone(), |i| Scalar::from_int(ty.element, i as i128 - 2));
        let seen: Vec<_> = ty.indices().map(|i| tensor.get(tensor.position(&i)).to_int()).collect();
        assert_eq!(seen, [-2, -1, 0, 1, 2, 3]);
        assert_eq!(Indices::new(&[]).count(), 1);
        assert_eq!(Indices::new(&[3, 0]).count(), 0);
    }

    #[test]
    fn an_impossible_size_gives_no_tensor() {
        assert_eq!(Tensor::try_zeros(TensorType::new(ElementType::F32, [usize::MAX, 2])), None);
    }
}
