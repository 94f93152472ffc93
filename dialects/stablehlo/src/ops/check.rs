//! The assertions of test programs.

use runnel_core::{
    Attribute, Datum, Diagnostic, Evaluation, Interpreter, OpView, Operation, Type, ensure,
};
use runnel_tensor::{Comparison, Scalar, Tensor};

use super::tensors;
use crate::types::{Ranked, Verdict};
use crate::{Check, StableHlo};

/// What a check asks of each pair of elements.
#[derive(Clone, Copy)]
enum Expectation {
    Equal,
    /// At most this far apart, and of one sign.
    Near(f64),
    /// Between this many ULPs apart, and this many.
    Close(u64, u64),
}

impl Expectation {
    /// A custom call has looser defaults than an op.
    fn of(op: &Operation) -> Option<Self> {
        let config = op.attribute("backend_config").or_else(|| op.attribute("mhlo.backend_config"));
        let option = |name| op.attribute(name).or_else(|| config?.field(name))?.as_scalar();
        let near = |default| Self::Near(option("tolerance").map_or(default, Scalar::to_f64));
        let ulps = |name, default| option(name).map_or(default, |ulps| ulps.to_int() as u64);
        let close = |default| {
            Self::Close(ulps("min_ulp_difference", 0), ulps("max_ulp_difference", default))
        };
        Some(
            match (
                op.kind(),
                op.string("call_target_name").filter(|_| op.is(StableHlo::CustomCall)),
            ) {
                (Some(Check::ExpectEq | Check::ExpectEqConst), _)
                | (_, Some("check.expect_eq")) => Self::Equal,
                (Some(Check::ExpectAlmostEq | Check::ExpectAlmostEqConst), _) => near(1e-4),
                (Some(Check::ExpectClose), _) => close(1),
                (_, Some("check.expect_almost_eq")) => near(1e-3),
                (_, Some("check.expect_close")) => close(3),
                _ => return None,
            },
        )
    }

    fn holds(self, actual: Scalar, expected: Scalar) -> bool {
        let parts = |z: Scalar| [Scalar::from_bits(z.ty().real(), z.bits()), z.imaginary()];
        let count = if actual.ty().is_complex() { 2 } else { 1 };
        let pairs = parts(actual).into_iter().zip(parts(expected)).take(count);
        let equal = Comparison::Eq.apply(actual, expected);
        match self {
            Self::Equal => equal,
            _ if actual.ty().integer_range().is_some() => equal,
            Self::Near(tolerance) => {
                pairs.map(|(x, y)| (x.to_f64(), y.to_f64())).all(|(x, y)| are_near(x, y, tolerance))
            }
            Self::Close(least, most) => pairs
                .map(|(x, y)| ulps_apart(x, y))
                .max()
                .is_some_and(|ulps| (least..=most).contains(&ulps)),
        }
    }
}

/// The two zeros are equal, but beside any other number the sign of a zero counts, as it does in
/// StableHLO's own interpreter.
fn are_near(x: f64, y: f64, tolerance: f64) -> bool {
    if x == y || (x.is_nan() && y.is_nan()) {
        return true;
    }
    x.is_sign_negative() == y.is_sign_negative() && (x - y).abs() <= tolerance
}

/// An infinity or a NaN is as far as can be from anything but its like.
fn ulps_apart(x: Scalar, y: Scalar) -> u64 {
    if x == y || (x.is_nan() && y.is_nan()) {
        return 0;
    }
    let steps_from_zero = |value: Scalar| {
        let magnitude =
            i128::from(value.bits() as u64 & value.ty().float_format()?.magnitude_mask());
        let value = value.to_f64();
        value.is_finite().then_some(if value < 0.0 { -magnitude } else { magnitude })
    };
    steps_from_zero(x).zip(steps_from_zero(y)).map_or(u64::MAX, |(x, y)| x.abs_diff(y) as u64)
}

/// Whether `op` is a `check` op, or a custom call that stands for one.
pub fn is_check(op: &Operation) -> bool {
    Expectation::of(op).is_some()
}

/// Evaluates a check on its operands. A failure's message names the check and the first bad element.
pub fn evaluate_check(op: &Operation, operands: &[Tensor]) -> Result<(), Diagnostic> {
    let expectation = Expectation::of(op).ok_or_else(|| op.error("is not a check"))?;
    let name = op.string("call_target_name").unwrap_or(op.name.as_str());
    let failure =
        |reason: String| Err(Diagnostic::new(&op.location, format!("{name} failed: {reason}")));
    let constant =
        op.attribute("value").and_then(Attribute::as_dense).map(|value| value.to_tensor());
    let (([actual], Some(expected)) | ([actual, expected], None)) = (operands, &constant) else {
        return failure("it needs two tensors".into());
    };
    if actual.ty() != expected.ty() {
        return failure(format!("got a {}, expected a {}", actual.ty(), expected.ty()));
    }
    let pairs = actual.elements().zip(expected.elements()).enumerate();
    let mut faults = pairs.filter(|&(_, (actual, expected))| !expectation.holds(actual, expected));
    let Some((position, (got, wanted))) = faults.next() else { return Ok(()) };
    let index = actual.ty().indices().nth(position).unwrap_or_default();
    let (count, total) = (1 + faults.count(), actual.ty().element_count());
    failure(format!(
        "got {got}, expected {wanted} at {index:?}; {count} of {total} elements differ"
    ))
}

pub fn verify(op: OpView<'_>) -> Verdict {
    let mut types = op.operand_types();
    types.extend(
        op.attribute("value").and_then(Attribute::as_dense).map(|it| Type::from(it.ty().clone())),
    );
    Ranked::all(&types)?;
    let is_pair =
        matches!(types.as_slice(), [actual, expected] if actual.is_compatible_with(expected));
    ensure!(is_pair && op.results.is_empty(), "needs two tensors of one type, and no results");
    Ok(())
}

pub fn evaluate(_: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    evaluate_check(op, &tensors(x)?.into_iter().cloned().collect::<Vec<_>>())?;
    Ok(Vec::new())
}
