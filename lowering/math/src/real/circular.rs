//! The inverse trigonometric functions.

use crate::coefficients::{ASIN, HALF_PI};
use crate::pair::Pair;
use crate::value::Value;

/// Whether `|x| > 1/2`, and the inverse sine of `|x|` or, if so, half of its inverse cosine.
fn reduced_arcsine(x: Value) -> (Value, Pair) {
    let far = x.abs().gt(0.5);
    let z = far.select(x.abs().fma(-0.5, 0.5), x * x);
    let s = far.select(z.sqrt(), x.abs());
    // What the root lost, over 2s. That is near one wherever the loss shows in the result.
    let lost = far.select((-s).fma(s, z), 0.0);
    (far, Pair { high: s, low: (s * z).fma(z.polynomial(&ASIN), lost) })
}

/// `quarters * pi/2 + factor * angle`.
fn from_axis<'a>(quarters: Value<'a>, factor: Value<'a>, angle: Pair<'a>) -> Value<'a> {
    let half_pi = Pair::constant(quarters, &HALF_PI);
    factor.fma(angle.high, quarters * half_pi.high) + factor.fma(angle.low, quarters * half_pi.low)
}

pub(crate) fn asin(x: Value) -> Value {
    let (far, angle) = reduced_arcsine(x);
    far.select(from_axis(x.constant(1.0), x.constant(-2.0), angle), angle.rounded())
        .times_sign_of(x)
}

pub(crate) fn acos(x: Value) -> Value {
    let (far, angle) = reduced_arcsine(x);
    let quarters = far.select(x.lt(0.0).select(x.constant(2.0), 0.0), 1.0);
    from_axis(quarters, far.select(x.constant(2.0), -1.0).times_sign_of(x), angle)
}

pub(crate) fn atan(x: Value) -> Value {
    x.abs().atan2(1.0).times_sign_of(x)
}
