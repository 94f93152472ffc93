//! Short ways to build the ops that a library of arrays would write.

use runnel::ir::{Diagnostic, Value};
use runnel::tensor::{ElementType, Scalar, TensorType};
use runnel::{Builder, StableHlo};

pub type Built<T = Value> = Result<T, Diagnostic>;

/// A constant with the type of `like`.
pub fn filled(b: &mut Builder, like: Value, number: f64) -> Built {
    let ty = b.tensor_type(like)?;
    b.splat(Scalar::from_f64(ty.element, number), &ty.shape)
}

/// `op(x, number)` for each element.
pub fn with_number(b: &mut Builder, op: StableHlo, x: Value, number: f64) -> Built {
    let number = filled(b, x, number)?;
    b.apply(op, &[x, number])
}

/// `op(x, y)`, where `y` lacks the `axes` of `x`.
pub fn across(b: &mut Builder, op: StableHlo, x: Value, y: Value, axes: &[usize]) -> Built {
    let shape = b.tensor_type(x)?.shape;
    let kept: Vec<usize> = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
    let y = b.broadcast(y, &shape, &kept)?;
    b.apply(op, &[x, y])
}

/// `x[..., i] - y[..., j]`.
pub fn differences(b: &mut Builder, x: Value, y: Value) -> Built {
    let mut shape = b.tensor_type(x)?.shape;
    let rank = shape.len();
    shape.push(b.tensor_type(y)?.shape[rank - 1]);
    let x = b.broadcast(x, &shape, &Vec::from_iter(0..rank))?;
    across(b, StableHlo::Subtract, x, y, &[rank - 1])
}

/// `|x[..., i] - y[..., j]|`.
pub fn distances(b: &mut Builder, x: Value, y: Value) -> Built {
    let differences = differences(b, x, y)?;
    b.apply(StableHlo::Abs, &[differences])
}

/// `exp(-x)`.
pub fn decay(b: &mut Builder, x: Value) -> Built {
    let negated = b.apply(StableHlo::Negate, &[x])?;
    b.apply(StableHlo::Exponential, &[negated])
}

/// Reduces by addition, multiplication, minimum or maximum, from its identity.
pub fn reduce(b: &mut Builder, op: StableHlo, x: Value, axes: &[usize]) -> Built {
    let identity = match op {
        StableHlo::Multiply => 1.0,
        StableHlo::Minimum => f64::INFINITY,
        StableHlo::Maximum => f64::NEG_INFINITY,
        _ => 0.0,
    };
    let element = b.tensor_type(x)?.element;
    b.reduce(op, x, Scalar::from_f64(element, identity), axes)
}

/// Each element's index along `axis`, in the shape of `like`.
pub fn positions(b: &mut Builder, like: Value, axis: usize) -> Built {
    let ty = TensorType::new(ElementType::I32, b.tensor_type(like)?.shape);
    b.op(StableHlo::Iota, &[]).attribute("iota_dimension", axis).result(ty).single()
}

/// The type of one element of `x`, as a region takes it.
pub fn element_of(b: &Builder, x: Value) -> Built<TensorType> {
    Ok(TensorType::new(b.tensor_type(x)?.element, []))
}

/// A matrix rearranged so that its `axes` are one last axis.
pub fn with_axes_last(b: &mut Builder, matrix: Value, axes: &[usize]) -> Built {
    match axes {
        [0] => b.transpose(matrix, &[1, 0]),
        [1] => Ok(matrix),
        _ => {
            let count = b.tensor_type(matrix)?.element_count();
            b.reshape(matrix, &[count])
        }
    }
}

/// `exp(scores - shift)` and the shift, which is the maximum along `axes` where that is finite.
pub fn shifted_exponentials(b: &mut Builder, scores: Value, axes: &[usize]) -> Built<[Value; 2]> {
    let greatest = reduce(b, StableHlo::Maximum, scores, axes)?;
    let is_finite = b.apply(StableHlo::IsFinite, &[greatest])?;
    let zero = filled(b, greatest, 0.0)?;
    let shift = b.apply(StableHlo::Select, &[is_finite, greatest, zero])?;
    let shifted = across(b, StableHlo::Subtract, scores, shift, axes)?;
    Ok([b.apply(StableHlo::Exponential, &[shifted])?, shift])
}
