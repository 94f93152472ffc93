//! Products, quotients and roots.

use runnel_tensor::ElementType::{F32, F64};

use super::Parts;
use crate::value::Value;

pub(super) fn mul<'a>(z: Parts<'a>, w: Parts<'a>) -> Parts<'a> {
    Parts::new(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)
}

/// Smith's method, which divides through by the greater part of `w`.
pub(super) fn div<'a>(z: Parts<'a>, w: Parts<'a>) -> Parts<'a> {
    // Multiplying both by -i brings the greater part to the front.
    let steep = w.re.abs().lt(w.im.abs());
    let [a, b] = [z, w].map(|v| v.unless(steep, Parts::new(v.im, -v.re)));
    let ratio = b.im / b.re;
    let denominator = b.re + b.im * ratio;
    let quotient =
        Parts::new(a.re + a.im * ratio, a.im - a.re * ratio).map(|part| part / denominator);

    // C's rules for the zeros and infinities that come out as NaN above.
    let direction = |v: Parts<'a>| {
        v.map(|part| part.is_infinite().select(part.constant(1.0), 0.0).times_sign_of(part))
    };
    let turned =
        |z, w: Parts<'a>, scale: f64| mul(z, Parts::new(w.re, -w.im)).map(|part| part * scale);
    let recovered = quotient
        .unless(z.is_finite() & w.is_infinite(), turned(z, direction(w), 0.0))
        .unless(z.is_infinite() & w.is_finite(), turned(direction(z), w, f64::INFINITY))
        .unless(w.equals(0.0), z.map(|part| (part * f64::INFINITY).times_sign_of(w.re)));
    let lost = quotient.re.is_nan() & quotient.im.is_nan();
    Parts::new(
        quotient.re.unless_rarely(lost, recovered.re),
        quotient.im.unless_rarely(lost, recovered.im),
    )
}

pub(super) fn square(z: Parts) -> Parts {
    let re =
        ((z.re - z.im) * (z.re + z.im)).unless(z.re.abs().eq(z.im.abs()) & z.re.is_finite(), 0.0);
    Parts::new(re, z.re * z.im * 2.0)
}

/// An f64 number scaled so that squaring its parts is safe, and `power` of the factor that undoes
/// that. The factor is an even power of two, and a cube.
fn scaled<'a>(z: Parts<'a>, power: f64) -> (Parts<'a>, Value<'a>) {
    const SHIFT: f64 = 600.0;
    let factor = |exponent: f64| {
        let one = z.re.constant(1.0);
        let large = one.unless(z.extent().gt(1e140), (-exponent).round().exp2());
        large.unless(z.extent().lt(1e-140), exponent.round().exp2())
    };
    (z.map(|part| part * factor(SHIFT)), factor(-SHIFT * power))
}

/// The modulus of a number whose parts can be squared.
fn plain_abs(z: Parts) -> Value {
    z.re.fma(z.re, z.im * z.im).sqrt().unless(z.is_infinite(), f64::INFINITY)
}

pub(super) fn abs(z: Parts) -> Value {
    if z.re.is_single() {
        return plain_abs(z.map(|part| part.convert(F64))).convert(F32);
    }
    let (z, undo) = scaled(z, 1.0);
    plain_abs(z) * undo
}

pub(super) fn sign(z: Parts) -> Parts {
    let (scaled, _) = scaled(z, 1.0);
    scaled.map(|part| part / plain_abs(scaled)).unless(z.equals(0.0), z)
}

/// The greater part of the root has no cancellation, and gives the other by a division.
pub(super) fn sqrt(z: Parts) -> Parts {
    let (scaled, undo) = scaled(z, 0.5);
    let greater = ((scaled.re.abs() + plain_abs(scaled)) * 0.5).sqrt() * undo;
    let lesser = (z.im.abs() / (greater * 2.0)).unless(greater.eq(0.0), 0.0);
    let root = Parts::new(greater, lesser);
    let root = root.unless(z.re.lt(0.0), root.swapped());
    let root = root.map(|part| part.unless(z.im.is_infinite(), f64::INFINITY));
    Parts::new(root.re, root.im.times_sign_of(z.im))
}

pub(super) fn rsqrt(z: Parts) -> Parts {
    let (scaled, undo) = scaled(z, -0.5);
    let root = sqrt(scaled);
    let value = Parts::new(root.re, -root.im).map(|part| part / plain_abs(scaled) * undo);
    let value = value.unless(
        z.is_infinite(),
        Parts::new(z.re.constant(0.0), z.re.constant(-0.0).times_sign_of(z.im)),
    );
    Parts::new(value.re.unless(z.equals(0.0), f64::INFINITY), value.im)
}

pub(super) fn cbrt(z: Parts) -> Parts {
    let (scaled, undo) = scaled(z, 1.0 / 3.0);
    let (size, angle) = (plain_abs(scaled).cbrt() * undo, z.im.atan2(z.re) / 3.0);
    Parts::new(size * angle.cos(), (size * angle.sin()).unless(angle.eq(0.0), angle))
}
