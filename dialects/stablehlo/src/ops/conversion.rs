//! Ops that change the element type or its precision.

use runnel_core::{Datum, Evaluation, Interpreter, OpView, Operation, ensure};
use runnel_tensor::{Scalar, Tensor};

use crate::types::{FLOAT, Inferred, Verdict, agree, operands, result};

pub fn convert_type(op: OpView<'_>) -> Inferred {
    let [operand] = operands(op)?;
    operand.converted(result(op)?.element)
}

pub fn convert(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let element =
        interpreter.module().value_type(op.results[0]).element().ok_or("needs a tensor")?;
    Ok(vec![x[0].tensor()?.convert(interpreter.element_type(element)).into()])
}

pub fn bitcast_type(op: OpView<'_>) -> Inferred {
    let ([operand], result) = (operands(op)?, result(op)?);
    let same_kind = operand.element.is_complex() == result.element.is_complex();
    ensure!(same_kind, "cannot convert between real and complex types (C2)");
    let (from, to) = (operand.element.bits() as usize, result.element.bits() as usize);
    ensure!(from.max(to) % from.min(to) == 0, "cannot regroup {from} bits as {to} (C1)");
    let mut shape = operand.shape;
    if from > to {
        shape.push(Some(from / to));
    } else if from < to {
        let fits = shape.pop().is_some_and(|last| agree(last, Some(to / from)));
        ensure!(fits, "needs an operand whose last dimension has size {} (C1)", to / from);
    }
    result.reshaped(shape)
}

pub fn bitcast(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, ty) = (x[0].tensor()?, interpreter.result_type(op, 0)?);
    let element = ty.element;
    let (from, to) = (operand.ty().element.bits() as usize, element.bits() as usize);
    let bits = |position: usize| {
        let (first, skipped) = (position * to / from, position * to % from);
        let parts =
            (0..to.div_ceil(from)).map(|part| operand.get(first + part).bits() << (part * from));
        parts.sum::<u128>() >> skipped
    };
    Ok(vec![Tensor::from_fn(ty, |position| Scalar::from_bits(element, bits(position))).into()])
}

pub fn reduce_precision_type(op: OpView<'_>) -> Inferred {
    let [operand] = operands(op)?;
    ensure!(op.integer("exponent_bits") >= Some(1), "needs at least one exponent bit (C2)");
    ensure!(op.integer("mantissa_bits") >= Some(0), "has a negative mantissa_bits (C3)");
    operand.clone().holding(FLOAT)?.converted(operand.element)
}

pub fn reduce_precision(_: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let operand = x[0].tensor()?;
    let element = operand.ty().element;
    let format = element.float_format().ok_or("needs floats")?;
    let bits = |name| op.integer(name).unwrap_or_default().min(64) as u32;
    let (exponent_bits, dropped) =
        (bits("exponent_bits"), format.mantissa_bits.saturating_sub(bits("mantissa_bits")));
    let reduce = |value: Scalar| {
        // A format without a mantissa has no NaN.
        if value.is_nan() && dropped == format.mantissa_bits {
            return Scalar::from_f64(element, f64::INFINITY);
        }
        if !value.to_f64().is_finite() {
            return value;
        }
        let mut bits = value.bits();
        if dropped > 0 {
            let to_even = (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
            bits = (bits + to_even) >> dropped << dropped;
        }
        let rounded = Scalar::from_bits(element, bits);
        if exponent_bits >= format.exponent_bits {
            return rounded;
        }
        // The narrower format has no subnormal numbers.
        let bias = (1 << (exponent_bits - 1)) - 1;
        let limit = match rounded.to_f64().abs() {
            size if size >= 2f64.powi(bias + 1) => f64::INFINITY,
            size if size < 2f64.powi(1 - bias) => 0.0,
            _ => return rounded,
        };
        Scalar::from_f64(element, limit.copysign(value.to_f64()))
    };
    Ok(vec![Tensor::from_fn(operand.ty().clone(), |position| reduce(operand.get(position))).into()])
}

pub fn refuse_quantised(_: OpView<'_>) -> Verdict {
    Err("needs quantised types, which are not supported".into())
}
