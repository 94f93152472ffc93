//! Exponentials, as `2^n` times a polynomial of what is left.

use std::f64::consts::LOG2_E;

use runnel_tensor::UnaryOp;

use super::exact::power_of_two;
use crate::Options;
use crate::coefficients::{EXP, EXP2, EXP2_ABOVE, EXP2_SHORT, EXPM1, LN_2};
use crate::pair::Pair;
use crate::value::{Table, Value};

/// A whole number, rounded by adding a large constant.
#[derive(Clone, Copy)]
pub(crate) struct Whole<'a> {
    pub(crate) value: Value<'a>,
    /// An unsigned integer whose low bits are the number, in two's complement.
    pub(crate) bits: Value<'a>,
}

impl<'a> Whole<'a> {
    /// The whole number nearest to `x * factor`, which must be well within the mantissa's reach.
    pub(crate) fn nearest(x: Value<'a>, factor: f64) -> Self {
        let shifter = x.integer_shifter();
        let shifted = if factor == 1.0 { x + shifter } else { x.fma(factor, shifter) };
        Self { value: shifted - shifter, bits: shifted.bits() }
    }

    /// `x * 2^self`, if that is a normal number.
    pub(crate) fn scale_normal(self, x: Value<'a>) -> Value<'a> {
        (x.bits() + (self.bits << x.format().mantissa_bits)).bitcast(x.ty())
    }

    /// `x * 2^self` for an `x` near one, where this number is less than twice the greatest exponent.
    pub(crate) fn scale(self, x: Value<'a>, options: Options) -> Value<'a> {
        if options.native_scale {
            return x.ldexp(self.value);
        }
        let half = (self.value * 0.5).floor();
        x * power_of_two(half) * power_of_two(self.value - half)
    }
}

/// `x`, or a nearer number whose exponential overflows or underflows as well.
fn clamp_for_exp(x: Value) -> Value {
    let limit = x.by_type(105.0, 750.0);
    x.clamp(-limit, limit)
}

/// `n` and `r` such that `x = n ln(2) + r`.
fn reduce(x: Value) -> (Whole, Value) {
    let (n, ln_2) = (Whole::nearest(x, LOG2_E), x.table(&LN_2));
    (n, n.value.fma(-ln_2[1], n.value.fma(-ln_2[0], x)))
}

/// `value` where `least <= x < overflow`, zero below and infinity above.
fn saturate<'a>(value: Value<'a>, x: Value<'a>, least: f64, overflow: f64) -> Value<'a> {
    x.lt(overflow).select(value.unless(x.lt(least), 0.0), x + f64::INFINITY)
}

/// The exponential, where `reduced` gives it for `|r| <= ln(2)/2`.
fn exp_with<'a>(
    x: Value<'a>,
    options: Options,
    reduced: impl Fn(Value<'a>) -> Value<'a>,
) -> Value<'a> {
    if options.relaxed && !options.native_scale {
        let (n, r) = reduce(x);
        let (least, overflow) =
            x.by_type((-87.336_54, 88.722_84), (-708.396_418_532_264_1, 709.782_712_893_384_1));
        return saturate(n.scale_normal(reduced(r)), x, least, overflow);
    }
    let (n, r) = reduce(clamp_for_exp(x));
    n.scale(reduced(r), options)
}

pub(crate) fn exp(x: Value, options: Options) -> Value {
    exp_with(x, options, |r| r.fma(r.polynomial(&EXP), 1.0))
}

/// The exponential within one ULP, for formulas that go on to lose more.
pub(crate) fn closer_exp(x: Value, options: Options) -> Value {
    match x.is_single() {
        true => exp_with(x, options, |r| r.fma(r.fma(r.polynomial(&EXPM1), 1.0), 1.0)),
        false => exp(x, options),
    }
}

pub(crate) fn exp2(x: Value, options: Options) -> Value {
    if !options.relaxed || options.native_scale {
        return exp2_with(x, options, &EXP2);
    }
    // When rounded down, the two bounds are the exponents that stand for zero and infinity.
    let bias = f64::from(x.format().bias);
    let is_negative = x.side().is_some_and(|side| side.is_negative);
    let x = if is_negative { x.at_least(-bias) } else { x.clamp(-bias, bias + 1.0) };
    let n = x.floor();
    let f = x - n;
    f.fma(f.polynomial(&EXP2_ABOVE), 1.0) * power_of_two(n)
}

/// `2^x` in f64, with only enough digits for an f32.
pub(crate) fn short_exp2(x: Value, options: Options) -> Value {
    exp2_with(x, Options { relaxed: true, ..options }, &EXP2_SHORT)
}

fn exp2_with<'a>(x: Value<'a>, options: Options, table: &Table) -> Value<'a> {
    let reduced = |f: Value<'a>| f.fma(f.polynomial(table), 1.0);
    let bias = f64::from(x.format().bias);
    if options.native_scale {
        // The fraction of an infinity is zero, so no input needs a test.
        let f = x.unary(UnaryOp::Fraction);
        reduced(f).ldexp(x - f)
    } else if options.relaxed {
        let n = Whole::nearest(x, 1.0);
        saturate(n.scale_normal(reduced(x - n.value)), x, 1.0 - bias, bias + 1.0)
    } else {
        let x = x.clamp(-1.5 * bias, 1.5 * bias);
        let n = Whole::nearest(x, 1.0);
        n.scale(reduced(x - n.value), options)
    }
}

/// `2^x` for an `x` that is known to give a normal number.
pub(crate) fn normal_exp2(x: Value, options: Options) -> Value {
    if options.native_scale {
        return exp2(x, options);
    }
    let n = Whole::nearest(x, 1.0);
    let f = x - n.value;
    n.scale_normal(f.fma(f.polynomial(&EXP2), 1.0))
}

/// `n` and `m` such that `e^x = 2^n (1 + m)`, with a few more digits than a float has.
pub(crate) fn split_exp(x: Pair) -> (Whole, Pair) {
    let high = clamp_for_exp(x.high);
    let low = high.eq(x.high).select(x.low, 0.0);
    let (n, ln_2) = (Whole::nearest(high, LOG2_E), high.table(&LN_2));
    let r = Pair::sum(n.value.fma(-ln_2[0], high), n.value.fma(-ln_2[1], low));
    let tail = Pair::product(r.high, r.high).times(r.high.polynomial(&EXPM1));
    let m = Pair::ordered_sum(r.high, tail.high);
    (n, Pair { high: m.high, low: m.low + (tail.low + r.low.fma(m.high, r.low)) })
}

/// The exponential of a number that has more digits than a float.
pub(crate) fn exp_of_pair(x: Pair, options: Options) -> Value {
    let (n, m) = split_exp(x);
    n.scale(m.plus(1.0).high, options)
}

/// `(e^x - 1) / 2`, for an `x` whose exponential is a normal number or just beyond the greatest.
pub(crate) fn half_expm1(x: Value) -> Pair {
    let (n, m) = split_exp(Pair::exact(x));
    let scale = power_of_two(n.value - 1.0);
    Pair::sum(scale, -0.5) + m.map(|part| part * scale)
}

/// Works with half of the result, because `2^n` can overflow when the result does not.
pub(crate) fn expm1(x: Value, options: Options) -> Value {
    let overflow = x.by_type(88.722_84, 709.782_712_893_384_1);
    let bounded = x.clamp(-40.0, overflow);
    let half = if options.relaxed {
        let (n, r) = reduce(bounded);
        let scale = power_of_two(n.value - 1.0);
        (scale * r).fma(r * r.polynomial(&EXPM1), scale.fma(r, scale - 0.5))
    } else {
        half_expm1(bounded).high
    };
    (half * 2.0).unless(x.ge(overflow), f64::INFINITY).unless(x.abs().lt(1e-17), x)
}
