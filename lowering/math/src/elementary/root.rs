//! Reciprocal square roots and cube roots, by correcting an estimate.

use runnel_tensor::UnaryOp;

use crate::Options;
use crate::pair::Pair;
use crate::sign::Side;
use crate::value::Value;

/// `(1 - e)^(-1/2) = 1 + e P(e)`. The second term stands in for most of the fourth, `35/128 e³`,
/// while `|e| <= 2^-13`.
const RSQRT_SERIES: [f64; 3] = [1.0 / 2.0, 3.0 / 8.0 + 3.4e-9, 5.0 / 16.0];

/// Improves an `estimate` of a reciprocal root, given `error = 1 - x estimate²`.
fn refine<'a>(estimate: Value<'a>, error: Value<'a>, terms: usize) -> Value<'a> {
    // At zero and infinity the error is NaN. With any positive number there the estimate stands.
    let error = error.lt(1.0).select(error, 1.0);
    (estimate * error).fma(error.horner(&RSQRT_SERIES[..terms]), estimate)
}

pub(crate) fn rsqrt(x: Value, options: Options) -> Value {
    let quotient = 1.0 / x.sqrt();
    let refined = |terms| {
        let estimate = x.unary(UnaryOp::RsqrtEstimate);
        refine(estimate, (-(x * estimate)).fma(estimate, 1.0), terms)
    };
    let is_clear_of_subnormals = |side: Side| !side.is_negative && side.margin >= x.least_normal();
    if !options.relaxed {
        let root = -Pair::product(x, quotient);
        refine(quotient, root.low.fma(quotient, root.high.fma(quotient, 1.0)), 1)
    } else if options.native_scale {
        refined(x.by_type(1, 3))
    } else if x.is_single() && x.side().is_some_and(is_clear_of_subnormals) {
        refined(2)
    } else if x.is_single() {
        refined(2).unless_rarely(x.lt(x.least_normal()), quotient)
    } else {
        quotient
    }
}

/// One Newton step with an exact residual makes up for all that the estimate loses.
pub(crate) fn cbrt(x: Value) -> Value {
    // Scaling small numbers keeps the residual clear of the subnormal range.
    let (small, scale) = (x.abs().lt(1.0), 2f64.powi(32));
    let size = x.abs().unless(small, x.abs() * scale.powi(3));
    let estimate = (size.log() * (std::f64::consts::LOG2_E / 3.0)).exp2();
    let square = Pair::product(estimate, estimate);
    let residual = square.low.fma(estimate, square.high.fma(estimate, -size));
    let root = (residual / square.high).fma(-1.0 / 3.0, estimate);
    let root = root.unless(small, root * scale.recip()).times_sign_of(x);
    root.unless(x.eq(0.0) | x.is_infinite(), x)
}
