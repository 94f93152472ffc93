//! The logarithm of the gamma function and its derivatives, in f64.
//!
//! A small argument is stepped to an interval with a polynomial, a large one takes an asymptotic
//! series, and a negative one is reflected.

use std::f64::consts::{PI, TAU};

use super::series::zeta;
use crate::coefficients::{COS, DIGAMMA, DIGAMMA_ROOT, DIGAMMA_TAIL, LGAMMA, SIN, STIRLING};
use crate::value::Value;

/// The steps of the recurrence `gamma(x) = (x - 1) gamma(x - 1)` before the series takes over.
const STEPS: i32 = 6;

/// The sine and the cosine of `pi x`, both up to the same sign.
fn sin_cos_pi(x: Value) -> (Value, Value) {
    let fraction = x - x.round();
    let steep = fraction.abs().gt(0.25);
    let r = fraction.abs().unless(steep, 0.5 - fraction.abs()) * PI;
    let z = r * r;
    let sine = (r * z).fma(z.polynomial(&SIN), r);
    let cosine = z.fma(z.fma(z.polynomial(&COS), -0.5), 1.0);
    (sine.unless(steep, cosine).times_sign_of(fraction), cosine.unless(steep, sine))
}

pub(crate) fn lgamma(x: Value) -> Value {
    let negative = x.lt(0.0);
    let value = positive_lgamma(x.unless(negative, 1.0 - x));
    // The product of pi and a subnormal number would lose digits.
    let sine_over_pi = (sin_cos_pi(x).0 / PI).unless(x.gt(-1e-17), x);
    let reflected = -sine_over_pi.abs().log() - value;
    let reflected = reflected.unless(x.floor().eq(x), f64::INFINITY);
    value.unless_rarely(negative, reflected)
}

fn positive_lgamma(x: Value) -> Value {
    let whole = x.round();
    let t = x - whole;
    // gamma(x) is gamma(2 + t) times this product, or over it when x is the lesser.
    let below = whole.lt(2.0);
    let above = (2..=STEPS)
        .fold(x.constant(1.0), |product, k| product.unless(whole.gt(k), product * (t + k)));
    let product = below.select(x.unless(whole.eq(0.0), x.fma(x, x)), above);
    let large = whole.gt(STEPS + 1);
    let log = product.unless(large, x).log();
    let stepped = t.fma(t.polynomial(&LGAMMA), log.negated_if(below));
    let inverse = 1.0 / x;
    let small_terms =
        inverse.fma((inverse * inverse).polynomial(&STIRLING), (TAU.ln() - 1.0) / 2.0);
    large.select((x - 0.5).fma(log - 1.0, small_terms), stepped)
}

pub(crate) fn digamma(x: Value) -> Value {
    let value = positive_digamma(x.unless(x.lt(0.0), 1.0 - x));
    let (sine, cosine) = sin_cos_pi(x);
    let reflected = (cosine / sine).fma(-PI, value).unless(x.floor().eq(x), f64::NAN);
    value.unless_rarely(x.le(0.0), reflected)
}

fn positive_digamma(x: Value) -> Value {
    let (whole, root) = (x.floor(), x.table(&DIGAMMA_ROOT));
    let fraction = x - whole;
    let from_root = fraction - (root[0] - 1.0) - root[1];
    // digamma(1 + fraction) and the reciprocals of the steps, as one quotient.
    let mut numerator = from_root * (fraction - 0.5).polynomial(&DIGAMMA);
    let mut denominator = fraction + 1.0;
    for k in 1..=STEPS {
        let step = fraction + k;
        numerator = numerator.unless(whole.gt(k), numerator.fma(step, denominator));
        denominator = denominator.unless(whole.gt(k), denominator * step);
    }
    let (stepped, inverse) = (numerator / denominator, 1.0 / x);
    let series =
        inverse.fma(inverse.fma((inverse * inverse).polynomial(&DIGAMMA_TAIL), -0.5), x.log());
    stepped.unless(whole.eq(0.0), stepped - inverse).unless(whole.gt(STEPS + 1), series)
}

pub(crate) fn polygamma<'a>(n: Value<'a>, x: Value<'a>) -> Value<'a> {
    // Products are exact for the usual orders, where the exponential would lose digits.
    const EXACT_ORDERS: i32 = 22;
    let product =
        (2..=EXACT_ORDERS).fold(n.constant(1.0), |product, k| product.unless(n.ge(k), product * k));
    let factorial = product.unless_rarely(n.gt(EXACT_ORDERS), positive_lgamma(n + 1.0).exp());
    let even = (n * 0.5).floor().eq(n * 0.5);
    let value = (factorial * zeta(n + 1.0, x)).negated_if(even);
    value.unless_rarely(n.eq(0.0), digamma(x)).unless(n.lt(0.0) | n.floor().ne(n), f64::NAN)
}
