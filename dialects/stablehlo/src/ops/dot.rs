//! Products that sum over pairs of dimensions.

use runnel_core::{Attribute, Datum, Evaluation, Interpreter, OpView, Operation, Type, ensure};
use runnel_tensor::{Indices, Scalar, Tensor};

use super::{generate, pick};
use crate::scalar::add_product;
use crate::types::{Inferred, Verdict, distinct_dimensions, operands, result, shapes_agree};
use crate::{DotDimensions, StableHlo};

pub fn verify_precision(op: OpView<'_>) -> Verdict {
    let precisions =
        op.attribute("precision_config").and_then(Attribute::as_array).unwrap_or_default();
    ensure!(precisions.len() <= 2, "needs at most one precision for each operand");
    let Some(algorithm) = op.attribute("algorithm") else { return Ok(()) };
    let are_default = precisions.iter().all(|it| it.as_enum_case("precision") == Some("DEFAULT"));
    ensure!(are_default, "needs DEFAULT precision when it has an algorithm (C21)");
    for name in ["lhs_precision_type", "rhs_precision_type", "accumulation_type"] {
        let is_float = match algorithm.field(name).and_then(Attribute::as_type) {
            Some(Type::Scalar(element)) => element.is_float(),
            other => other.is_some_and(|ty| ty.to_string() == "tf32"),
        };
        ensure!(is_float, "needs an algorithm whose {name} is a float type (I8 to I10)");
    }
    for name in ["lhs_component_count", "rhs_component_count", "num_primitive_operations"] {
        let count = algorithm.field(name).and_then(Attribute::as_integer);
        ensure!(count > Some(0), "needs an algorithm with a positive {name} (C22 to C24)");
    }
    Ok(())
}

pub fn dot_type(op: OpView<'_>) -> Inferred {
    let [lhs, rhs] = operands(op)?;
    verify_precision(op)?;
    let dot = if op.is(StableHlo::Dot) {
        let are_small = [&lhs, &rhs].iter().all(|operand| matches!(operand.rank(), 1 | 2));
        ensure!(are_small, "needs vectors or matrices, not {lhs} and {rhs}");
        DotDimensions::of_dot(lhs.rank())
    } else {
        DotDimensions::read(op.op)?
    };
    let (lhs_batching, rhs_batching) =
        (&dot.lhs_batching_dimensions[..], &dot.rhs_batching_dimensions[..]);
    let (lhs_summed, rhs_summed) =
        (&dot.lhs_contracting_dimensions[..], &dot.rhs_contracting_dimensions[..]);
    distinct_dimensions(
        &[lhs_batching, lhs_summed].concat(),
        lhs.rank(),
        "the dimensions of lhs",
        "C3, C5, C6",
    )?;
    distinct_dimensions(
        &[rhs_batching, rhs_summed].concat(),
        rhs.rank(),
        "the dimensions of rhs",
        "C4, C7, C8",
    )?;
    for (these, those, name, label) in [
        (lhs_batching, rhs_batching, "batching", "C1, C9"),
        (lhs_summed, rhs_summed, "contracting", "C2, C10"),
    ] {
        ensure!(
            shapes_agree(&lhs.sizes(these), &rhs.sizes(those)),
            "needs the same sizes for {name} dimensions {these:?} of {lhs} and {those:?} of {rhs} ({label})"
        );
    }
    let batch =
        lhs.sizes(lhs_batching).into_iter().zip(rhs.sizes(rhs_batching)).map(|(a, b)| a.or(b));
    let lhs_free = lhs.sizes(&dot.lhs_free_dimensions(lhs.rank()));
    result(op)?.reshaped(
        batch.chain(lhs_free).chain(rhs.sizes(&dot.rhs_free_dimensions(rhs.rank()))).collect(),
    )
}

/// The distance in `tensor` from its first element to the one with `index` along `dimensions`.
fn offsets(tensor: &Tensor, dimensions: &[usize]) -> impl Fn(&[usize]) -> usize + use<> {
    let strides = pick(&tensor.ty().strides(), dimensions);
    move |index| index.iter().zip(&strides).map(|(i, stride)| i * stride).sum()
}

pub fn dot(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (lhs, rhs, ty) = (x[0].tensor()?, x[1].tensor()?, interpreter.result_type(op, 0)?);
    let dot = if op.is(StableHlo::Dot) {
        DotDimensions::of_dot(lhs.ty().rank())
    } else {
        DotDimensions::of(op)
    };
    let lhs_kept =
        [dot.lhs_batching_dimensions.clone(), dot.lhs_free_dimensions(lhs.ty().rank())].concat();
    let (lhs_start, rhs_batch) =
        (offsets(lhs, &lhs_kept), offsets(rhs, &dot.rhs_batching_dimensions));
    let rhs_free = offsets(rhs, &dot.rhs_free_dimensions(rhs.ty().rank()));
    let lhs_step = offsets(lhs, &dot.lhs_contracting_dimensions);
    let rhs_step = offsets(rhs, &dot.rhs_contracting_dimensions);
    let summed = Indices::new(&pick(&lhs.ty().shape, &dot.lhs_contracting_dimensions));
    let steps: Vec<_> = summed.map(|index| (lhs_step(&index), rhs_step(&index))).collect();
    let zero = Scalar::zero(ty.element);
    generate(ty, |index| {
        let (left, right) =
            (lhs_start(index), rhs_batch(index) + rhs_free(&index[lhs_kept.len()..]));
        Ok(steps
            .iter()
            .fold(zero, |sum, (i, j)| add_product(sum, lhs.get(left + i), rhs.get(right + j))))
    })
}
