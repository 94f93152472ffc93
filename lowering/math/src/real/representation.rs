//! Operations on the bits of a float of any width.

use runnel_tensor::NonFinite;

use crate::narrow::shift_rounding;
use crate::value::Value;

pub(crate) fn next_after<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let (format, bits) = (x.format(), x.bits());
    let negative = (bits & format.sign_bit()).ne(0);
    let mut next = (x.lt(y) ^ negative).select(bits + 1, bits - 1);
    if format.non_finite == NonFinite::NegativeZeroIsNan {
        next = next.unless(next.eq(format.nan()), 0);
    }
    next.unless(x.eq(0.0), (y.bits() & format.sign_bit()) | 1)
        .unless(x.eq(y), y.bits())
        .unless(x.is_nan() | y.is_nan(), format.nan())
        .bitcast(x.ty())
}

pub(crate) fn reduce_precision(x: Value, exponent_bits: u32, mantissa_bits: u32) -> Value {
    let format = x.format();
    let sign = x.bits() & format.sign_bit();
    let mut magnitude = x.bits() & format.magnitude_mask();
    if mantissa_bits < format.mantissa_bits {
        let dropped = format.mantissa_bits - mantissa_bits;
        magnitude = shift_rounding(magnitude, dropped) << dropped;
    }
    let mut overflows = magnitude.gt(format.max_finite());
    if exponent_bits < format.exponent_bits {
        let (exponent, reach) =
            (magnitude >> format.mantissa_bits, (1 << exponent_bits.max(1)) / 2 - 1);
        overflows = overflows | exponent.gt(format.bias + reach);
        magnitude = magnitude.unless(exponent.le(format.bias - reach), 0);
    }
    let infinity = sign | format.encode(f64::INFINITY);
    let mut bits = (magnitude | sign).unless(overflows, infinity);
    if format.non_finite == NonFinite::NegativeZeroIsNan {
        bits = bits.unless(magnitude.eq(0), 0);
    }
    // A format without a mantissa has no NaN.
    let nan = if mantissa_bits == 0 { x.constant(f64::INFINITY) } else { x };
    bits.bitcast(x.ty()).unless(x.is_nan(), nan)
}
