//! The hyperbolic functions and their inverses, through `expm1` and `log1p`, which keep the
//! digits of small numbers.

use std::f64::consts::LN_2;

use crate::value::Value;

/// Beyond this, `e^-x` is lost beside `e^x`.
const ONE_SIDED: f64 = 40.0;

/// Beyond this, 1 is lost beside `x`.
const LARGE: f64 = 1e18;

/// `e^2 / 2`.
const HALF_E_SQUARED: f64 = 3.694_528_049_465_325;

/// `near(e^|x| - 1)`, or `e^|x| / 2` for a large `x`, without overflowing too soon.
fn from_expm1<'a>(x: Value<'a>, near: impl Fn(Value<'a>) -> Value<'a>) -> Value<'a> {
    let far = x.abs().gt(ONE_SIDED);
    let m = x.abs().unless(far, x.abs() - 2.0).expm1();
    far.select(m * HALF_E_SQUARED, near(m))
}

pub(crate) fn sinh(x: Value) -> Value {
    from_expm1(x, |m| (m + m / (m + 1.0)) * 0.5).times_sign_of(x)
}

pub(crate) fn cosh(x: Value) -> Value {
    from_expm1(x, |m| (m * 0.5).fma(m / (m + 1.0), 1.0))
}

/// `log1p(argument)`, or `ln(2x)` for a large `x`.
fn from_log1p<'a>(x: Value<'a>, argument: Value<'a>) -> Value<'a> {
    let log = argument.unless(x.gt(LARGE), x).log1p();
    log.unless(x.gt(LARGE), log + LN_2)
}

pub(crate) fn asinh(x: Value) -> Value {
    let size = x.abs();
    from_log1p(size, size.fma(size / (size.fma(size, 1.0).sqrt() + 1.0), size)).times_sign_of(x)
}

pub(crate) fn acosh(x: Value) -> Value {
    from_log1p(x, (x - 1.0) + x.fma(x, -1.0).sqrt()).unless(x.lt(1.0), f64::NAN)
}

pub(crate) fn atanh(x: Value) -> Value {
    let (size, twice) = (x.abs(), x.abs() * 2.0);
    (twice.fma(size / (1.0 - size), twice).log1p() * 0.5)
        .times_sign_of(x)
        .unless(size.gt(1.0), f64::NAN)
}
