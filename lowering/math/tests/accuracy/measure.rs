//! Arguments over the whole range of a type, and errors in units of the last place.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel_tensor::ElementType::{self, F32};
use runnel_tensor::Scalar;

pub fn sample_count() -> usize {
    std::env::var("ACCURACY_SAMPLES").ok().and_then(|count| count.parse().ok()).unwrap_or(1000)
}

/// Zeros, infinities, NaN, the ends of the ranges and small whole numbers, with both signs.
pub fn special_values(ty: ElementType) -> Vec<Scalar> {
    let format = ty.float_format().unwrap();
    let ends = [1, 1 << format.mantissa_bits, format.max_finite()].map(|bits| format.decode(bits));
    let sizes = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, f64::INFINITY, f64::NAN].into_iter().chain(ends);
    sizes.flat_map(|size| [size, -size]).map(|value| Scalar::from_f64(ty, value)).collect()
}

/// Random bit patterns, moderate numbers on several scales, and neighbours of awkward points.
pub fn random_values(ty: ElementType, seed: u64) -> Vec<Scalar> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let greatest = ty.float_format().unwrap().decode(ty.float_format().unwrap().max_finite());
    let mut sample = |i: usize| {
        let unit = rng.random_range(-1.0..1.0f64);
        let value = match i % 8 {
            0 | 1 => return Scalar::from_bits(ty, rng.random()),
            2 => unit,
            3 => unit * 3.0,
            4 => unit * 12.0,
            5 => unit * greatest.log2() * 1.2,
            6 => unit * rng.random_range(-30.0..35.0f64).exp2(),
            _ => {
                let turns =
                    rng.random_range(0.0..30.0f64).exp2().floor() * std::f64::consts::FRAC_PI_2;
                let point =
                    [1.0, 1.0, 2.0, turns, greatest.ln(), greatest.log2()][rng.random_range(0..6)];
                let offset = rng.random_range(-1.0..1.0) * rng.random_range(-60.0..0.0f64).exp2();
                (point + offset).copysign(unit)
            }
        };
        Scalar::from_f64(ty, value)
    };
    (0..sample_count()).map(&mut sample).collect()
}

pub fn arguments(ty: ElementType) -> Vec<[Scalar; 1]> {
    special_values(ty).into_iter().chain(random_values(ty, 1)).map(|x| [x]).collect()
}

pub fn argument_pairs(ty: ElementType) -> Vec<[Scalar; 2]> {
    let special = special_values(ty);
    let mut pairs: Vec<_> =
        special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y])).collect();
    let (first, second) = (random_values(ty, 2), random_values(ty, 3));
    pairs.extend((0..first.len()).map(|i| [first[i], second[(i + i / 8) % second.len()]]));
    pairs
}

/// The distance from `expected`. Zeros, infinities and NaN must agree, the signs of zeros too.
pub fn ulps(actual: Scalar, expected: f64) -> f64 {
    let (format, value) = (actual.ty().float_format().unwrap(), actual.to_f64());
    let rounded = Scalar::from_f64(actual.ty(), expected).to_f64();
    if !rounded.is_finite() || !value.is_finite() || (expected == 0.0 && value == 0.0) {
        let same = value.to_bits() == rounded.to_bits() || (value.is_nan() && rounded.is_nan());
        return if same { 0.0 } else { f64::INFINITY };
    }
    let bits = format.encode(expected.abs()).min(format.max_finite() - 1);
    (value - expected).abs() / (format.decode(bits + 1) - format.decode(bits))
}

/// Whether a number is too small to be a normal number of `ty`.
pub fn underflows(ty: ElementType, value: f64) -> bool {
    value.abs() < if ty == F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

/// Collects the cases that break their bounds, so that one run shows them all.
#[derive(Default)]
pub struct Report(Vec<String>);

impl Report {
    pub fn check<A: std::fmt::Debug>(
        &mut self,
        name: &str,
        bound: f64,
        errors: impl Iterator<Item = (f64, A)>,
    ) {
        let (error, arguments) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let line = format!("{name}: {error:.2} at {arguments:?}");
        println!("{line}");
        if error.is_nan() || error > bound {
            self.0.push(format!("{line}, over {bound}"));
        }
    }

    pub fn finish(self) {
        assert!(self.0.is_empty(), "{}", self.0.join("\n"));
    }
}
