//! Powers of floats and of integers.

use runnel_tensor::ElementType::F64;

use super::exponential::{exp_of_pair, short_exp2};
use super::logarithm::{log_as_pair, short_log2};
use crate::Options;
use crate::value::Value;

/// The greatest constant exponent that becomes products in the base's own type, when relaxed.
const GREATEST_RELAXED: f64 = 4.0;

/// The greatest constant exponent of an f32 that becomes products of f64.
const GREATEST_WIDENED: f64 = 64.0;

/// The bits of an integer exponent that are handled without a branch.
const USUAL_EXPONENT_BITS: u32 = 6;

pub(crate) fn pow<'a>(x: Value<'a>, y: Value<'a>, options: Options) -> Value<'a> {
    if let Some(power) = y.as_constant().and_then(|y| constant_power(x, y.to_f64(), options)) {
        return power;
    }
    let size = x.abs();
    let magnitude = if x.is_single() {
        size.in_double(|size| short_exp2(short_log2(size) * y.convert(F64), options))
    } else {
        // A greater exponent overflows or underflows for every base but one.
        let limit = 2f64.powi(64);
        exp_of_pair(log_as_pair(size).times(y.clamp(-limit, limit)), options)
    };
    let usual = x.gt(0.0) & x.is_finite() & y.is_finite();
    magnitude.unless_rarely(!usual, with_special_values(magnitude, x, y))
}

/// The cases of IEEE 754, given `|x|^y` for finite `y` and finite `x` other than zero.
fn with_special_values<'a>(magnitude: Value<'a>, x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let size = x.abs();
    let extreme = size.eq(0.0) | x.is_infinite() | y.is_infinite();
    let limit = x.constant(f64::INFINITY).unless(size.gt(1.0) ^ y.gt(0.0), 0.0);
    let whole = y.floor().eq(y);
    let odd = whole & (y * 0.5).floor().ne(y * 0.5);
    let undefined = x.is_nan() | y.is_nan() | (x.lt(0.0) & x.is_finite() & !whole);
    magnitude
        .unless(extreme, limit)
        .unless(size.eq(1.0), 1.0)
        .negated_if(odd & x.is_sign_negative())
        .unless(undefined, f64::NAN)
        .unless(x.eq(1.0) | y.eq(0.0), 1.0)
}

fn constant_power(x: Value, exponent: f64, options: Options) -> Option<Value> {
    let rounds_once = [-1.0, 0.0, 0.5, 1.0, 2.0].contains(&exponent);
    if (2.0 * exponent).fract() != 0.0 {
        None
    } else if rounds_once || (options.relaxed && exponent.abs() <= GREATEST_RELAXED) {
        Some(products_and_roots(x, exponent))
    } else if x.is_single() && exponent.abs() <= GREATEST_WIDENED {
        Some(x.in_double(|x| products_and_roots(x, exponent)))
    } else {
        None
    }
}

/// `x^exponent` for a multiple of one half.
fn products_and_roots(x: Value, exponent: f64) -> Value {
    let count = exponent.abs() as u32;
    if exponent.fract() == 0.0 {
        return if exponent < 0.0 { 1.0 / repeated(x, count) } else { repeated(x, count) };
    }
    // Unlike a root, a power drops the signs of -0 and of -infinity.
    let x = x.unless(x.eq(f64::NEG_INFINITY), f64::INFINITY);
    match count {
        _ if exponent > 0.0 => repeated(x, count) * x.sqrt(),
        0 | 1 => repeated(x.rsqrt(), 2 * count + 1),
        _ => 1.0 / (repeated(x, count) * x.sqrt()),
    }
    .abs()
}

/// The product of `count` copies of `x`.
fn repeated(x: Value, count: u32) -> Value {
    match count {
        0 => x.constant(1.0),
        1 => x,
        _ if count % 2 == 1 => repeated(x, count - 1) * x,
        _ => repeated(x * x, count / 2),
    }
}

/// Square and multiply. A negative exponent gives zero, unless the base is 1 or -1.
pub(crate) fn integer_pow<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let (mut power, mut square) = (x.constant(1), x);
    let mut usual = power;
    for bit in 0..x.ty().bits() {
        power = power.unless((y & (1u64 << bit)).ne(0), power * square);
        square = square * square;
        if bit < USUAL_EXPONENT_BITS {
            usual = power;
        }
    }
    if x.ty().is_signed() {
        power = power.unless(y.lt(0) & x.ne(1) & x.ne(-1), 0);
    }
    usual.unless_rarely((y >> USUAL_EXPONENT_BITS).ne(0), power)
}
