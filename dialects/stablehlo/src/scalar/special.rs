//! Special functions of real numbers, to about the precision of an `f64`.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, TAU};

/// The Bernoulli numbers B₂, B₄, ..., B₁₄.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// From here on, the asymptotic series below have converged.
const ASYMPTOTIC: f64 = 25.0;

pub fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

pub fn digamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        let fraction = x - x.round();
        return if fraction == 0.0 {
            f64::NAN
        } else {
            digamma(1.0 - x) - PI / (PI * fraction).tan()
        };
    }
    let mut sum = 0.0;
    while x < ASYMPTOTIC {
        sum -= x.recip();
        x += 1.0;
    }
    let term = |(k, bernoulli): (i32, f64)| bernoulli / (f64::from(2 * k) * x.powi(2 * k));
    sum + x.ln() - 0.5 / x - (1..).zip(BERNOULLI).map(term).sum::<f64>()
}

/// The sum over `k >= 0` of `(q + k)^-s`, by the Euler-Maclaurin formula.
pub fn zeta(s: f64, q: f64) -> f64 {
    /// Terms further from zero than this are summed in closed form.
    const FAR: f64 = 1000.0;
    if s == 1.0 {
        return f64::INFINITY;
    }
    if s < 1.0 || (q <= 0.0 && s.fract() != 0.0) || s.is_nan() || q.is_nan() {
        return f64::NAN;
    }
    if q <= 0.0 && q.fract() == 0.0 {
        return if s % 2.0 == 0.0 { f64::INFINITY } else { f64::NAN };
    }
    if q < -FAR {
        let below_zero = zeta(s, -q.fract()) - zeta(s, 1.0 - q);
        return zeta(s, 1.0 + q.fract()) + (-1f64).powf(s) * below_zero;
    }
    let (mut sum, mut at) = (0.0, q);
    while at < (ASYMPTOTIC + s).min(FAR) {
        sum += at.powf(-s);
        at += 1.0;
    }
    let power = at.powf(-s);
    if power == 0.0 {
        return sum + at.powf(1.0 - s) / (s - 1.0);
    }
    let mut factor = power * s / (2.0 * at);
    sum += at * power / (s - 1.0) + power / 2.0;
    for (k, bernoulli) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        sum += bernoulli * factor;
        factor *= (s + k - 1.0) * (s + k) / ((k + 1.0) * (k + 2.0) * at * at);
    }
    sum
}

pub fn polygamma(n: f64, x: f64) -> f64 {
    if n == 0.0 {
        digamma(x)
    } else if n < 0.0 || n.fract() != 0.0 {
        f64::NAN
    } else {
        -(-1f64).powf(n) * libm::tgamma(n + 1.0) * zeta(n + 1.0, x)
    }
}

/// Newton's method, from a guess that is close in the middle and in the tails.
pub fn erf_inv(y: f64) -> f64 {
    let target = y.abs();
    if target >= 1.0 || y.is_nan() {
        return if target == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    let log = (-target * target).ln_1p();
    let middle = 4.33 + log / 2.0;
    let mut x = ((middle * middle - log * 6.8).sqrt() - middle).max(0.0).sqrt();
    for _ in 0..8 {
        let excess =
            if target < 0.5 { libm::erf(x) - target } else { 1.0 - target - libm::erfc(x) };
        x -= excess * (x * x).exp() / FRAC_2_SQRT_PI;
    }
    x.copysign(y)
}

/// `e^-|x| I₁(x)`.
pub fn bessel_i1e(x: f64) -> f64 {
    let size = x.abs();
    let series = |count: u32, ratio: &dyn Fn(f64) -> f64| {
        (1..count).rev().fold(1.0, |rest, k| 1.0 + rest * ratio(k.into()))
    };
    if size < ASYMPTOTIC {
        x / 2.0 * (-size).exp() * series(70, &|k| size * size / (4.0 * k * (k + 1.0)))
    } else {
        let sum = series(25, &|k| ((2.0 * k - 1.0).powi(2) - 4.0) / (8.0 * k * size));
        (sum / TAU.sqrt() / size.sqrt()).copysign(x)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_values() {
        for (actual, expected) in [
            (digamma(1.0), -0.577_215_664_901_532_9),
            (digamma(-0.5), 0.036_489_973_978_576_52),
            (zeta(2.0, 1.0), PI * PI / 6.0),
            (polygamma(1.0, 0.5), PI * PI / 2.0),
            (erf_inv(libm::erf(0.3)), 0.3),
            (erf_inv(libm::erf(-1.5)), -1.5),
            (bessel_i1e(1.0), 0.207_910_415_349_708_45),
            (bessel_i1e(ASYMPTOTIC), bessel_i1e(ASYMPTOTIC.next_down())),
        ] {
            assert!((actual - expected).abs() < 1e-14, "{actual} is not {expected}");
        }
    }
}
