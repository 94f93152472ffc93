//! Ops that make a tensor, or rearrange all of one.

use runnel_core::{
    Attribute, Datum, DenseElements, Evaluation, Interpreter, OpError, OpView, Operation, Type,
    ensure,
};
use runnel_tensor::Scalar;

use super::{element_at, generate, place, tensors};
use crate::types::{
    Inferred, NUMBER, Ranked, Verdict, agree, checked_size, common_shape, dimension,
    distinct_dimensions, operands, per_dimension, result, same_elements,
};

fn value(op: &Operation) -> Result<&DenseElements, OpError> {
    op.attribute("value").and_then(Attribute::as_dense).ok_or_else(|| "needs a value".into())
}

pub fn constant_type(op: OpView<'_>) -> Inferred {
    ensure!(op.result_type(0).is_static(), "needs a result with a static shape (C1)");
    Ok(vec![value(op.op)?.ty().clone().into()])
}

pub fn constant(_: &mut Interpreter<'_>, op: &Operation, _: &[Datum]) -> Evaluation {
    Ok(vec![value(op)?.to_tensor().into()])
}

/// The result of an op that has no way to learn a dynamic size, except as a bounded one.
fn fixed_result(op: OpView<'_>) -> Result<Ranked, OpError> {
    let is_unbounded = matches!(op.result_type(0), Type::Dynamic(ty) if ty.encoding.is_none());
    ensure!(!is_unbounded, "needs a result with a static or bounded shape");
    result(op)
}

pub fn verify_iota(op: OpView<'_>) -> Verdict {
    dimension(op, "iota_dimension", fixed_result(op)?.holding(NUMBER)?.rank(), "C1").map(drop)
}

pub fn iota(interpreter: &mut Interpreter<'_>, op: &Operation, _: &[Datum]) -> Evaluation {
    let ty = interpreter.result_type(op, 0)?;
    let (element, dimension) = (ty.element, op.integer("iota_dimension").unwrap_or(0) as usize);
    generate(ty, |index| Ok(Scalar::from_int(element, index[dimension] as i128)))
}

pub fn broadcast_type(op: OpView<'_>) -> Inferred {
    let [operand] = operands(op)?;
    let sizes = op.integers("broadcast_sizes").into_iter();
    let sizes = sizes.map(|size| checked_size(size.into(), "broadcast_sizes").map(Some));
    operand.reshaped([sizes.collect::<Result<_, _>>()?, operand.shape.clone()].concat())
}

pub fn broadcast(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, added) = (x[0].tensor()?, op.integers("broadcast_sizes").len());
    generate(interpreter.result_type(op, 0)?, |index| Ok(element_at(operand, &index[added..])))
}

pub fn verify_broadcast_in_dim(op: OpView<'_>) -> Verdict {
    fixed_result(op)?;
    verify_broadcast_dimensions(op)
}

pub fn verify_broadcast_dimensions(op: OpView<'_>) -> Verdict {
    let ([operand], result) = (operands(op)?, result(op)?);
    same_elements(&[operand.clone(), result.clone()], "C1")?;
    per_dimension(op, "broadcast_dimensions", operand.rank(), "C2")?;
    let dimensions = op.sizes("broadcast_dimensions");
    distinct_dimensions(&dimensions, result.rank(), "broadcast_dimensions", "C3, C4")?;
    for (d, (&from, to)) in operand.shape.iter().zip(result.sizes(&dimensions)).enumerate() {
        let fits = from == Some(1) || agree(from, to);
        ensure!(fits, "cannot broadcast dimension {d} of {operand} to {result} (C5)");
    }
    Ok(())
}

pub fn broadcast_in_dim(
    interpreter: &mut Interpreter<'_>,
    op: &Operation,
    x: &[Datum],
) -> Evaluation {
    let (operand, dimensions) = (x[0].tensor()?, op.sizes("broadcast_dimensions"));
    generate(interpreter.result_type(op, 0)?, |index| {
        let along = dimensions.iter().zip(&operand.ty().shape);
        Ok(operand.get(along.fold(0, |position, (&d, size)| position * size + index[d] % size)))
    })
}

pub fn concatenate_type(op: OpView<'_>) -> Inferred {
    let mut inputs = Ranked::all(&op.operand_types())?;
    same_elements(&inputs, "C1")?;
    let least_rank =
        inputs.iter().map(Ranked::rank).min().ok_or("needs at least one input (C3)")?;
    let along = dimension(op, "dimension", least_rank, "C4")?;
    let sizes: Vec<_> = inputs.iter_mut().map(|input| input.shape[along].take()).collect();
    let total: Option<i128> = sizes.into_iter().map(|size| Some(size? as i128)).sum();
    let mut shape = common_shape(&inputs, "C2")?;
    shape[along] = total.map(|total| checked_size(total, "C6")).transpose()?;
    inputs[0].reshaped(shape)
}

pub fn concatenate(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (inputs, along) = (tensors(x)?, op.integer("dimension").unwrap_or(0) as usize);
    generate(interpreter.result_type(op, 0)?, |index| {
        let mut index = index.to_vec();
        for input in &inputs {
            match index[along].checked_sub(input.ty().shape[along]) {
                Some(rest) => index[along] = rest,
                None => return Ok(element_at(input, &index)),
            }
        }
        Err("is given too few elements".into())
    })
}

pub fn verify_reshape(op: OpView<'_>) -> Verdict {
    fixed_result(op)?;
    verify_element_count(op)
}

pub fn verify_element_count(op: OpView<'_>) -> Verdict {
    let ([operand], result) = (operands(op)?, result(op)?);
    let count = |ty: &Type| ty.as_tensor().map(|ty| ty.element_count());
    let same_count = agree(count(op.operand_type(0)), count(op.result_type(0)));
    ensure!(same_count, "needs as many elements in {result} as in {operand} (C2)");
    same_elements(&[operand, result], "C1")
}

pub fn reshape(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let reshaped = x[0].tensor()?.clone().reinterpret(interpreter.result_type(op, 0)?);
    Ok(vec![reshaped.map_err(|error| error.to_string())?.into()])
}

pub fn reverse_type(op: OpView<'_>) -> Inferred {
    let [operand] = operands(op)?;
    distinct_dimensions(&op.sizes("dimensions"), operand.rank(), "dimensions", "C2, C3")?;
    Ok(op.operand_types())
}

pub fn reverse(_: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, dimensions) = (x[0].tensor()?, op.sizes("dimensions"));
    generate(operand.ty().clone(), |index| {
        let mut index = index.to_vec();
        dimensions.iter().for_each(|&d| index[d] = operand.ty().shape[d] - 1 - index[d]);
        Ok(element_at(operand, &index))
    })
}

pub fn transpose_type(op: OpView<'_>) -> Inferred {
    let ([operand], permutation) = (operands(op)?, op.sizes("permutation"));
    per_dimension(op, "permutation", operand.rank(), "C2")?;
    distinct_dimensions(&permutation, operand.rank(), "permutation", "C2")?;
    operand.reshaped(operand.sizes(&permutation))
}

pub fn transpose(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, permutation) = (x[0].tensor()?, op.sizes("permutation"));
    let mut source = vec![0; permutation.len()];
    generate(interpreter.result_type(op, 0)?, |index| {
        place(&mut source, &permutation, index);
        Ok(element_at(operand, &source))
    })
}
