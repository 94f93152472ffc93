//! Each family of ops: the function that checks an op and infers its types, and its evaluation.
//!
//! A label such as `C2` in a message is that of the constraint in the StableHLO specification.

pub mod batch_norm;
pub mod check;
pub mod collective;
pub mod control;
pub mod conversion;
pub mod convolution;
pub mod custom_call;
pub mod dot;
pub mod dynamic;
pub mod einsum;
pub mod elementwise;
pub mod gather;
pub mod linear_algebra;
pub mod manual;
pub mod random;
pub mod reduction;
pub mod scatter;
pub mod shape;
pub mod slicing;
pub mod transfer;
pub mod window;

use runnel_core::{Datum, Evaluation, OpError};
use runnel_tensor::{Scalar, Tensor, TensorType};

fn tensors(data: &[Datum]) -> Result<Vec<&Tensor>, OpError> {
    data.iter().map(Datum::tensor).collect()
}

fn element_at(tensor: &Tensor, index: &[usize]) -> Scalar {
    tensor.get(tensor.position(index))
}

/// One result, whose element at each index is `element(index)`.
fn generate(
    ty: TensorType,
    mut element: impl FnMut(&[usize]) -> Result<Scalar, OpError>,
) -> Evaluation {
    let mut result = Tensor::zeros(ty.clone());
    for (position, index) in ty.indices().enumerate() {
        result.set(position, element(&index)?);
    }
    Ok(vec![result.into()])
}

fn pick<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position]).collect()
}

fn place<T: Copy>(items: &mut [T], positions: &[usize], values: &[T]) {
    positions.iter().zip(values).for_each(|(&position, &value)| items[position] = value);
}
