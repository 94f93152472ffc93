//! Operations whose results are exact, or rounded once.

use crate::value::Value;

pub(crate) fn sign(x: Value) -> Value {
    x.unless(x.gt(0.0), 1.0).unless(x.lt(0.0), -1.0)
}

pub(crate) fn round_away(x: Value) -> Value {
    // A full half would carry the number just below a half up to one.
    let below_half = x.by_type(0.5f32.next_down().into(), 0.5f64.next_down());
    (x.abs() + below_half).floor().times_sign_of(x)
}

pub(crate) fn fraction(x: Value) -> Value {
    (x - x.round()).unless(x.is_infinite(), 0.0)
}

/// `2^n` for a whole `n` that is the exponent of a normal number.
pub(crate) fn power_of_two(n: Value) -> Value {
    let format = n.format();
    let stored = n + (n.integer_shifter() + f64::from(format.bias));
    (stored.bits() << format.mantissa_bits).bitcast(n.ty())
}

/// Three factors span the range. The last is the most extreme, so only one product rounds.
pub(crate) fn ldexp<'a>(x: Value<'a>, exponent: Value<'a>) -> Value<'a> {
    let greatest = f64::from(x.format().bias);
    let step = |n: Value<'a>| n.clamp(1.0 - greatest, greatest);
    let n = exponent.floor();
    let (last, middle) = (step(n), step(n - step(n)));
    let first = step(n - last - middle);
    let scaled = x * power_of_two(first) * power_of_two(middle) * power_of_two(last);
    scaled.unless(exponent.is_nan(), exponent)
}

/// The remainder with the sign of `x`.
///
/// One fused step is exact while the quotient fits in the mantissa. A greater quotient is worked
/// off with multiples of the divisor by powers of two, from the greatest down.
pub(crate) fn remainder<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let format = x.format();
    let (size, divisor) = (x.abs(), y.abs());
    let reduce =
        |rest: Value<'a>, divisor: Value<'a>| (-(rest / divisor).round()).fma(divisor, rest);
    let step_bits = format.mantissa_bits - 2;
    let step = 2f64.powi(step_bits as i32);
    let range_bits = 2 * format.bias as u32 + format.mantissa_bits;
    let multiples = std::iter::successors(Some(divisor), |&multiple| {
        let next = multiple * step;
        Some(next.lt(f64::INFINITY).select(next, multiple))
    });
    let mut multiples: Vec<_> = multiples.take(range_bits.div_ceil(step_bits) as usize).collect();
    multiples.dedup_by_key(|multiple| multiple.node);
    let long = multiples.into_iter().rev().fold(size, reduce);
    let rest =
        reduce(size, divisor).unless_rarely((size / divisor).gt(step) & divisor.gt(0.0), long);
    rest.unless(rest.lt(0.0), rest + divisor).unless(size.lt(divisor), size).times_sign_of(x)
}
