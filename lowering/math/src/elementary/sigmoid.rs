//! The logistic function, the hyperbolic tangent and the error function.

use std::f64::consts::LOG2_E;

use super::exponential::{Whole, closer_exp, half_expm1, normal_exp2, split_exp};
use crate::Options;
use crate::coefficients::{ERF_FAR, ERF_FAR_SINGLE, ERF_NEAR, EXPM1, LN_2};
use crate::pair::Pair;
use crate::value::Value;

pub(crate) fn logistic(x: Value, options: Options) -> Value {
    if options.relaxed {
        return 1.0 / (closer_exp(-x, options) + 1.0);
    }
    // With t = e^-|x|, this is 1 / (1 + t) or t / (1 + t). The scale of t is applied last.
    let (n, m) = split_exp(Pair::exact(-x.abs()));
    let mantissa = m.plus(1.0);
    let scale = n.scale(x.constant(1.0), options);
    let negative = x.lt(0.0);
    let numerator = Pair::exact(x.constant(1.0)).unless(negative, mantissa);
    let quotient = (numerator / mantissa.map(|part| part * scale).plus(1.0)).rounded();
    quotient.unless(negative, n.scale(quotient, options))
}

/// `h / (h + 1)` with `h = (e^2|x| - 1) / 2`.
pub(crate) fn tanh(x: Value, options: Options) -> Value {
    let size = x.abs().at_most(x.by_type(10.0, 20.0));
    if !options.relaxed {
        let h = half_expm1(size * 2.0);
        return (h / h.plus(1.0)).rounded().times_sign_of(x).unless(size.lt(1e-17), x);
    }
    // The rounding of ln(2) matters only for a large `n`, where the result hardly depends on `h`.
    let n = Whole::nearest(size, 2.0 * LOG2_E);
    let r = n.value.fma(-0.5 * x.table(&LN_2)[0], size);
    let coefficients = x.table(&EXPM1).iter().zip(1..).map(|(c, power)| c * 2f64.powi(power));
    let reduced = (r * r).fma(r.horner(&coefficients.collect::<Vec<_>>()), r);
    let scale = n.scale_normal(x.constant(1.0));
    let h = scale.fma(reduced, scale.fma(0.5, -0.5));
    (h / (h + 1.0)).times_sign_of(x)
}

pub(crate) fn erf(x: Value, options: Options) -> Value {
    let near = x.abs().fma((x * x).polynomial(&ERF_NEAR), x.abs());
    let beyond_one = x.abs().at_most(x.by_type(4.0, 6.0)) - 1.0;
    let exponent = beyond_one.polynomial(x.by_type(&ERF_FAR_SINGLE, &ERF_FAR));
    near.unless(x.abs().gt(1.0), 1.0 - normal_exp2(exponent, options)).times_sign_of(x)
}
