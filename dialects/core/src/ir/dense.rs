//! Constant tensors.

use runnel_tensor::{ElementType, Scalar, SizeError, Tensor, TensorType};

/// The data of a `dense<...>` attribute. A splat holds one element, however large its type is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DenseElements(Storage);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Storage {
    Splat(TensorType, Scalar),
    Full(Tensor),
}

impl DenseElements {
    /// A constant of type `ty` whose elements are all `value`, converted to the element type.
    pub fn splat(ty: TensorType, value: Scalar) -> Self {
        if ty.element_count() == 0 {
            return Self(Storage::Full(Tensor::zeros(ty)));
        }
        let value = value.convert(ty.element);
        Self(Storage::Splat(ty, value))
    }

    /// A constant from MLIR's raw data: every element, or one for a splat. Booleans may be packed.
    #[doc(hidden)]
    pub fn from_bytes(ty: TensorType, bytes: &[u8]) -> Result<Self, SizeError> {
        let (element, count) = (ty.element, ty.element_count());
        if element == ElementType::Bool && bytes.len() == count.div_ceil(8) {
            let bit = |i: usize| Scalar::from_bool(bytes[i / 8] >> (i % 8) & 1 == 1);
            return Ok(Tensor::from_fn(ty, bit).into());
        }
        if bytes.len() == element.bytes() {
            let value = Tensor::from_bytes(TensorType::new(element, []), bytes)?.get(0);
            return Ok(Self::splat(ty, value));
        }
        let mut tensor = Tensor::from_bytes(ty, bytes)?;
        if element.bits() < 8 {
            tensor.bytes_mut().iter_mut().for_each(|byte| *byte &= (1 << element.bits()) - 1);
        }
        Ok(tensor.into())
    }

    /// The type.
    pub fn ty(&self) -> &TensorType {
        match &self.0 {
            Storage::Splat(ty, _) => ty,
            Storage::Full(tensor) => tensor.ty(),
        }
    }

    /// The value of every element, if there is at least one and they are all the same.
    pub fn splat_value(&self) -> Option<Scalar> {
        if let Storage::Splat(_, value) = self.0 { Some(value) } else { None }
    }

    /// The element at a row-major position, which must be in range.
    pub fn get(&self, position: usize) -> Scalar {
        match &self.0 {
            Storage::Splat(_, value) => *value,
            Storage::Full(tensor) => tensor.get(position),
        }
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.ty().element_count()).map(|position| self.get(position))
    }

    /// The data as a tensor. This expands a splat, and shares any other data.
    pub fn to_tensor(&self) -> Tensor {
        match &self.0 {
            Storage::Splat(ty, value) => Tensor::from_fn(ty.clone(), |_| *value),
            Storage::Full(tensor) => tensor.clone(),
        }
    }
}

/// A tensor whose elements are all the same becomes a splat.
impl From<Tensor> for DenseElements {
    fn from(tensor: Tensor) -> Self {
        let (bytes, size) = (tensor.bytes(), tensor.ty().element.bytes());
        if !bytes.is_empty() && bytes[size..] == bytes[..bytes.len() - size] {
            Self::splat(tensor.ty().clone(), tensor.get(0))
        } else {
            Self(Storage::Full(tensor))
        }
    }
}
