//! Logarithms and the inverse trigonometric functions, in f64.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::Parts;
use super::algebraic::{abs, div, sqrt, square};
use crate::pair::Pair;
use crate::real::hyperbolic;
use crate::value::Value;

/// Beyond this, 1 is lost beside a number. Up to it, squares do not overflow.
const LARGE: f64 = 1e150;

/// `ln|z|`. Near the unit circle it comes from `excess`, which is `|z|² - 1`.
fn log_abs<'a>(z: Parts<'a>, excess: Option<Value<'a>>) -> Value<'a> {
    let (greater, lesser) = (z.extent(), z.re.abs().min(z.im.abs()));
    let ratio = (lesser / greater).unless(lesser.eq(greater), 1.0);
    let (mut base, mut argument) = (greater.log(), ratio * ratio);
    if let Some(excess) = excess {
        let near = greater.gt(0.5) & greater.lt(2.0);
        (base, argument) = (base.unless(near, 0.0), argument.unless(near, excess));
    }
    argument.log1p().fma(0.5, base).unless(z.is_infinite(), f64::INFINITY)
}

/// `|z|² + addend`, right even when nearly everything cancels.
fn norm_plus<'a>(z: Parts<'a>, addend: Value<'a>) -> Value<'a> {
    let (re, im) = (Pair::product(z.re, z.re), Pair::product(z.im, z.im));
    Pair::sum(re.high, addend).plus(im.high).plus(re.low).plus(im.low).high
}

pub(super) fn log(z: Parts) -> Parts {
    Parts::new(log_abs(z, Some(norm_plus(z, z.re.constant(-1.0)))), z.im.atan2(z.re))
}

pub(super) fn log1p(z: Parts) -> Parts {
    let sum = Parts::new(z.re + 1.0, z.im);
    Parts::new(log_abs(sum, Some(norm_plus(z, z.re * 2.0))), z.im.atan2(sum.re))
}

/// The real part of `sqrt(1 - z²)` and the size of the imaginary part of `asin(z)`.
///
/// Kahan's products of `sqrt(1 - z)` and `sqrt(1 + z)` have only terms of one sign.
fn adjacent_and_height(z: Parts) -> (Value, Value) {
    let (x, y) = (z.re.abs(), z.im.abs());
    let (a, b) = (sqrt(Parts::new(1.0 - x, y)), sqrt(Parts::new(1.0 + x, y)));
    let adjacent = a.re.fma(b.re, a.im * b.im);
    let height = hyperbolic::asinh(a.re.fma(b.im, a.im * b.re));
    let large = x.gt(LARGE) | y.gt(LARGE);
    (adjacent.unless(large, y), height.unless_rarely(large, log_abs(z, None) + LN_2))
}

pub(super) fn asin(z: Parts) -> Parts {
    let (adjacent, height) = adjacent_and_height(z);
    Parts::new(z.re.atan2(adjacent), height.times_sign_of(z.im))
}

pub(super) fn acos(z: Parts) -> Parts {
    let (adjacent, height) = adjacent_and_height(z);
    Parts::new(adjacent.atan2(z.re), -height.times_sign_of(z.im))
}

pub(super) fn acosh(z: Parts) -> Parts {
    let (adjacent, height) = adjacent_and_height(z);
    Parts::new(height, adjacent.atan2(z.re).times_sign_of(z.im))
}

pub(super) fn asinh(z: Parts) -> Parts {
    asin(z.swapped()).swapped()
}

pub(super) fn atanh(z: Parts) -> Parts {
    let (x, y) = (z.re.abs(), z.im.abs());
    let distance_squared = (1.0 - x).fma(1.0 - x, y * y);
    let re = (x * 4.0 / distance_squared).log1p() * 0.25;
    let re = re.unless_rarely(x.eq(1.0) & y.lt(LARGE.recip()), (LN_2 - y.log()) * 0.5);
    let im = (y * 2.0).atan2((-y).fma(y, (-x).fma(x, 1.0))) * 0.5;
    // Far out, the real part is that of 1/z.
    let half_size = abs(z.map(|part| part * 0.5));
    let far = (x * 0.25 / half_size / half_size).unless(z.is_infinite(), 0.0);
    let far = Parts::new(far, y.unless(!y.is_nan(), FRAC_PI_2));
    let value = Parts::new(re, im).unless(x.gt(LARGE) | y.gt(LARGE), far);
    Parts::new(value.re.times_sign_of(z.re), value.im.times_sign_of(z.im))
}

pub(super) fn atan(z: Parts) -> Parts {
    atanh(z.swapped()).swapped()
}

pub(super) fn atan2<'a>(y: Parts<'a>, x: Parts<'a>) -> Parts<'a> {
    let (x_squared, y_squared) = (square(x), square(y));
    let radius = sqrt(Parts::new(x_squared.re + y_squared.re, x_squared.im + y_squared.im));
    let log = log(div(Parts::new(x.re - y.im, x.im + y.re), radius));
    Parts::new(log.im, -log.re)
}
