//! Hurwitz's zeta function and a Bessel function, in f64.

use crate::coefficients::{BESSEL_I1, BESSEL_I1_TAIL, EULER_MACLAURIN};
use crate::value::Value;

/// The terms of the zeta function that are added one by one.
const DIRECT_TERMS: i32 = 9;

pub(crate) fn zeta<'a>(x: Value<'a>, q: Value<'a>) -> Value<'a> {
    let value = positive_zeta(x, q.unless(q.lt(0.0), 1.0 - q));
    // The terms with a negative base mirror a stretch of another zeta function.
    let fraction = q - q.floor();
    let odd = (x * 0.5).floor().ne(x * 0.5);
    let mirrored = (positive_zeta(x, q.floor() + 1.0 - q) - value).negated_if(odd);
    let at_pole = x.constant(f64::INFINITY).unless(odd, f64::NAN);
    let reflected = (positive_zeta(x, fraction) + mirrored).unless(q.floor().eq(q), at_pole);
    value
        .unless_rarely(q.le(0.0), reflected.unless(x.floor().ne(x), f64::NAN))
        .unless(x.lt(1.0), f64::NAN)
        .unless(x.eq(1.0), f64::INFINITY)
}

/// Euler and Maclaurin's formula, with each term relative to the first so that one power is enough.
fn positive_zeta<'a>(x: Value<'a>, q: Value<'a>) -> Value<'a> {
    let term = |k: i32| (-x * (f64::from(k) / q).log1p()).exp();
    let end = q + DIRECT_TERMS;
    let inverse = 1.0 / end;
    let terms = EULER_MACLAURIN.double.iter().enumerate().rev();
    let series = terms.fold(x.constant(0.0), |sum, (k, &coefficient)| {
        let rising = x + (2 * k + 1) as f64;
        sum.fma(rising * inverse * ((rising + 1.0) * inverse), coefficient)
    });
    let last = term(DIRECT_TERMS);
    let rest = last * ((x * inverse).fma(series, 0.5) + end / (x - 1.0));
    let sum = (0..DIRECT_TERMS).rev().fold(rest.unless(last.eq(0.0), 0.0), |sum, k| match k {
        0 => sum + 1.0,
        _ => sum + term(k),
    });
    // The first term can underflow when the sum does not, so it is applied in halves.
    let half = q.pow(x * -0.5);
    (sum * half * half).unless(q.eq(f64::INFINITY) & x.gt(1.0), 0.0)
}

pub(crate) fn bessel_i1e(x: Value) -> Value {
    let size = x.abs();
    let near = size * (x * x).polynomial(&BESSEL_I1) * (-size).exp();
    let far = (16.0 / size - 1.0).polynomial(&BESSEL_I1_TAIL) / size.sqrt();
    size.gt(8.0).select(far, near).times_sign_of(x)
}
