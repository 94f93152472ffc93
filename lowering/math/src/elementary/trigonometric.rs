//! Sine, cosine and tangent, from `|x| = n pi/2 + r` with `|r| <= pi/4`.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use runnel_tensor::ElementType::{F64, I32};

use super::exact::power_of_two;
use super::exponential::Whole;
use crate::Options;
use crate::coefficients::{COS, HALF_PI, SIN, TWO_OVER_PI};
use crate::pair::Pair;
use crate::value::Value;

/// The bits in each element of [`TWO_OVER_PI`].
const CHUNK_BITS: i32 = 48;

/// An angle with its whole quarter turns taken out.
#[derive(Clone, Copy)]
struct Reduced<'a> {
    /// An integer whose two low bits count the quarter turns.
    quarters: Value<'a>,
    rest: Pair<'a>,
    /// Whether the low part of `rest` is to be used.
    precise: bool,
}

impl<'a> Reduced<'a> {
    /// Subtracts the three parts of `pi/2`, which is enough for a moderate angle.
    fn moderate(size: Value<'a>, precise: bool) -> Self {
        let (n, half_pi) = (Whole::nearest(size, FRAC_2_PI), size.table(&HALF_PI));
        let exact = n.value.fma(-half_pi[0], size);
        let rest = if precise {
            let product = Pair::product(n.value, -half_pi[1]);
            let sum = Pair::sum(exact, product.high);
            Pair::ordered_sum(sum.high, n.value.fma(-half_pi[2], sum.low + product.low))
        } else {
            Pair::exact(n.value.fma(-half_pi[2], n.value.fma(-half_pi[1], exact)))
        };
        Self { quarters: n.bits, rest, precise }
    }

    /// Multiplies an f32 by `2/pi` in f64, half a chunk at a time, which keeps each product exact.
    fn huge_single(size: Value<'a>, precise: bool) -> Self {
        let (wide, bits) = (size.convert(F64), CHUNK_BITS / 2);
        let halves = TWO_OVER_PI[..4].iter().flat_map(|it| [it >> bits, it % (1 << bits)]);
        let (mut quarters, mut fraction) = (wide.constant(0.0), wide.constant(0.0));
        for (half, place) in halves.zip(1..) {
            let factor = half as f64 * 2f64.powi(-bits * place);
            let greatest = f64::from(f32::MAX) * factor;
            fraction = wide.fma(factor, fraction);
            if greatest > 1e-3 {
                (quarters, fraction) = (quarters + fraction.round(), fraction - fraction.round());
            }
            if greatest > 1e3 {
                quarters = (quarters * 0.25).round().fma(-4.0, quarters);
            }
        }
        let rest = fraction * FRAC_PI_2;
        let high = rest.convert(size.ty());
        let rest = Pair { high, low: (rest - high.convert(F64)).convert(size.ty()) };
        Self { quarters: Whole::nearest(quarters.convert(size.ty()), 1.0).bits, rest, precise }
    }

    /// Payne and Hanek's reduction: multiplies by only those bits of `2/pi` that reach the last
    /// whole turn or the fraction. Selects take the place of a table.
    fn huge_double(size: Value<'a>, precise: bool) -> Self {
        let format = size.format();
        let exponent = (size.bits() >> format.mantissa_bits).convert(I32) - format.bias;
        // Over 2^(48 (group - 1)) the angle is a multiple of four, so earlier chunks add whole turns.
        let offset = CHUNK_BITS - format.mantissa_bits as i32 - 2;
        let group =
            ((exponent + offset).convert(F64) / f64::from(CHUNK_BITS)).floor().at_least(0.0);
        let groups = ((format.bias + offset) / CHUNK_BITS + 1) as usize;
        let mut scaled = size * power_of_two((1.0 - group) * CHUNK_BITS);

        let (mut quarters, mut fraction) = (size.constant(0.0), Pair::exact(size.constant(0.0)));
        for chunk in chunks_from(group, groups, 5) {
            scaled = scaled * 2f64.powi(-CHUNK_BITS);
            let product = Pair::product(scaled, chunk);
            for term in [product.high, product.low] {
                let sum = fraction.plus((term * 0.25).round().fma(-4.0, term));
                quarters = quarters + sum.high.round();
                fraction = Pair::ordered_sum(sum.high - sum.high.round(), sum.low);
            }
        }
        let rest = fraction * Pair::constant(size, &HALF_PI);
        let rest = Pair::ordered_sum(rest.high, rest.low);
        Self { quarters: Whole::nearest(quarters, 1.0).bits, rest, precise }
    }

    /// The sine and cosine of the rest.
    fn sine_and_cosine(self) -> (Pair<'a>, Pair<'a>) {
        let Pair { high: r, low } = self.rest;
        let z = r * r;
        let (sine_tail, cosine_tail) = (z.polynomial(&SIN), z.polynomial(&COS));
        if !self.precise {
            let cosine = z.fma(z.fma(cosine_tail, -0.5), 1.0);
            return (Pair::exact((r * z).fma(sine_tail, r)), Pair::exact(cosine));
        }
        let square = Pair::product(r, r);
        let head = Pair::ordered_sum(r.constant(1.0), z * -0.5);
        let small = (-r).fma(low, square.low.fma(-0.5, head.low));
        let cosine = Pair::ordered_sum(head.high, (z * z).fma(cosine_tail, small));
        let cube = square.times(r);
        let small = low.fma(head.high, cube.low * sine_tail);
        (Pair::ordered_sum(r, cube.high.fma(sine_tail, small)), cosine)
    }

    /// The sine of the angle plus this many quarter turns.
    fn sine(self, more_quarters: u32) -> Value<'a> {
        let (sine, cosine) = self.sine_and_cosine();
        let quarters = self.quarters + more_quarters;
        let value = sine.high.unless((quarters & 1).ne(0), cosine.high);
        value.times_sign_of((quarters << (value.ty().bits() - 2)).bitcast(value.ty()))
    }

    fn tangent(self) -> Value<'a> {
        let (sine, cosine) = self.sine_and_cosine();
        let odd = (self.quarters & 1).ne(0);
        (sine.unless(odd, -cosine) / cosine.unless(odd, sine)).rounded()
    }
}

/// `count` chunks of `2/pi`, where group 0 starts with the zero before the binary point. Each bit
/// of `group`, which is below `groups`, shifts the list or leaves it.
fn chunks_from(mut group: Value, groups: usize, count: usize) -> Vec<Value> {
    let numbers = std::iter::once(0).chain(TWO_OVER_PI).take(groups + count - 1);
    let mut chunks: Vec<_> = numbers.map(|chunk| group.constant(chunk)).collect();
    for shift in (0..groups.next_power_of_two().ilog2()).rev().map(|bit| 1usize << bit) {
        let shifted = group.ge(shift as f64);
        group = group.unless(shifted, group - shift as f64);
        let choose = |i: usize| {
            chunks.get(i + shift).map_or(chunks[i], |&later| shifted.select(later, chunks[i]))
        };
        chunks = (0..shift + count - 1).map(choose).collect();
    }
    chunks
}

/// `function` of the reduced `|x|`.
fn with_reduced<'a>(
    x: Value<'a>,
    precise: bool,
    function: impl Fn(Reduced<'a>) -> Value<'a>,
) -> Value<'a> {
    let size = x.abs();
    let huge = size.gt(2f64.powi(x.by_type(17, 30)));
    let reduce = if x.is_single() { Reduced::huge_single } else { Reduced::huge_double };
    function(Reduced::moderate(size, precise)).unless_rarely(huge, function(reduce(size, precise)))
}

pub(crate) fn sin(x: Value, options: Options) -> Value {
    with_reduced(x, !options.relaxed, |angle| angle.sine(0)).times_sign_of(x)
}

pub(crate) fn cos(x: Value, options: Options) -> Value {
    with_reduced(x, !options.relaxed, |angle| angle.sine(1))
}

/// The tangent of an f64.
pub(crate) fn tan(x: Value) -> Value {
    with_reduced(x, true, Reduced::tangent).times_sign_of(x)
}
