//! The bit layouts of the floating-point types, and rounding to them.

use crate::ElementType;

/// Which bit patterns of a format are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NonFinite {
    /// The greatest exponent holds the infinities and the NaNs.
    Ieee,
    /// No infinity; the magnitude with every bit set is NaN.
    AllOnesIsNan,
    /// No infinity; the pattern of negative zero is NaN.
    NegativeZeroIsNan,
    /// Every pattern is finite, and conversion saturates.
    None,
}

/// The layout of a floating-point type: a sign, an exponent and a mantissa, from the top bit down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    /// The width of the exponent.
    pub exponent_bits: u32,
    /// The width of the mantissa, without its implicit bit. The one format with none,
    /// `f8E8M0FNU`, has no sign and no zero either.
    pub mantissa_bits: u32,
    /// The stored exponent of 1.0.
    pub bias: i32,
    /// Which patterns are not finite.
    pub non_finite: NonFinite,
}

impl ElementType {
    /// The layout of a real floating-point type.
    #[doc(hidden)]
    pub const fn float_format(self) -> Option<FloatFormat> {
        let (exponent_bits, mantissa_bits, bias, non_finite) = match self {
            Self::F4E2M1FN => (2, 1, 1, NonFinite::None),
            Self::F6E2M3FN => (2, 3, 1, NonFinite::None),
            Self::F6E3M2FN => (3, 2, 3, NonFinite::None),
            Self::F8E3M4 => (3, 4, 3, NonFinite::Ieee),
            Self::F8E4M3 => (4, 3, 7, NonFinite::Ieee),
            Self::F8E4M3FN => (4, 3, 7, NonFinite::AllOnesIsNan),
            Self::F8E4M3FNUZ => (4, 3, 8, NonFinite::NegativeZeroIsNan),
            Self::F8E4M3B11FNUZ => (4, 3, 11, NonFinite::NegativeZeroIsNan),
            Self::F8E5M2 => (5, 2, 15, NonFinite::Ieee),
            Self::F8E5M2FNUZ => (5, 2, 16, NonFinite::NegativeZeroIsNan),
            Self::F8E8M0FNU => (8, 0, 127, NonFinite::AllOnesIsNan),
            Self::BF16 => (8, 7, 127, NonFinite::Ieee),
            Self::F16 => (5, 10, 15, NonFinite::Ieee),
            Self::F32 => (8, 23, 127, NonFinite::Ieee),
            Self::F64 => (11, 52, 1023, NonFinite::Ieee),
            _ => return None,
        };
        Some(FloatFormat { exponent_bits, mantissa_bits, bias, non_finite })
    }
}

impl FloatFormat {
    /// The mask of the sign, or zero if there is none.
    pub const fn sign_bit(self) -> u64 {
        if self.mantissa_bits == 0 { 0 } else { self.magnitude_mask() + 1 }
    }

    /// The mask of the exponent and the mantissa.
    pub const fn magnitude_mask(self) -> u64 {
        (1 << (self.exponent_bits + self.mantissa_bits)) - 1
    }

    /// The pattern of the greatest finite number.
    pub const fn max_finite(self) -> u64 {
        match self.non_finite {
            NonFinite::Ieee => self.magnitude_mask() - (1 << self.mantissa_bits),
            NonFinite::AllOnesIsNan => self.magnitude_mask() - 1,
            NonFinite::NegativeZeroIsNan | NonFinite::None => self.magnitude_mask(),
        }
    }

    /// The pattern that a NaN converts to: zero, in a format without one.
    pub const fn nan(self) -> u64 {
        match self.non_finite {
            NonFinite::Ieee => (self.max_finite() + 1) | (1 << (self.mantissa_bits - 1)),
            NonFinite::AllOnesIsNan => self.magnitude_mask(),
            NonFinite::NegativeZeroIsNan => self.sign_bit(),
            NonFinite::None => 0,
        }
    }

    /// The number that `bits` stands for.
    pub fn decode(self, bits: u64) -> f64 {
        let magnitude = bits & self.magnitude_mask();
        let sign = if bits & self.sign_bit() == 0 { 1.0 } else { -1.0 };
        if self.non_finite == NonFinite::NegativeZeroIsNan && bits == self.sign_bit() {
            return f64::NAN;
        }
        if magnitude > self.max_finite() {
            let infinite = self.non_finite == NonFinite::Ieee && magnitude == self.max_finite() + 1;
            return if infinite { f64::INFINITY } else { f64::NAN }.copysign(sign);
        }
        let implicit = 1 << self.mantissa_bits;
        let (significand, exponent) = match (magnitude >> self.mantissa_bits) as i32 {
            0 if self.mantissa_bits > 0 => (magnitude, 1),
            exponent => (magnitude % implicit + implicit, exponent),
        };
        sign * libm::scalbn(significand as f64, exponent - self.bias - self.mantissa_bits as i32)
    }

    /// The pattern nearest to `value`, with ties to even.
    pub fn encode(self, value: f64) -> u64 {
        let powers_only = self.mantissa_bits == 0;
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        if value.is_nan() || (powers_only && value <= 0.0) {
            return if self.non_finite == NonFinite::None { 0 } else { sign | self.nan() };
        }
        let magnitude = if value.is_infinite() { u64::MAX } else { self.round(value.abs()) };
        match self.non_finite {
            NonFinite::NegativeZeroIsNan if magnitude == 0 => 0,
            _ if magnitude <= self.max_finite() => sign | magnitude,
            NonFinite::Ieee => sign | (self.max_finite() + 1),
            NonFinite::None => sign | self.max_finite(),
            NonFinite::AllOnesIsNan | NonFinite::NegativeZeroIsNan => sign | self.nan(),
        }
    }

    /// The magnitude bits of a finite number, as if the exponent had no upper limit.
    fn round(self, magnitude: f64) -> u64 {
        let least_stored = i32::from(self.mantissa_bits > 0);
        let exponent = libm::ilogb(magnitude).max(least_stored - self.bias);
        let significand = libm::scalbn(magnitude, self.mantissa_bits as i32 - exponent);
        let stored = ((exponent + self.bias) as u64) << self.mantissa_bits;
        // Adding the significand lets a mantissa that rounds up carry into the exponent.
        (stored + significand.round_ties_even() as u64).saturating_sub(1 << self.mantissa_bits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_narrow_number_survives_a_round_trip() {
        for ty in ElementType::ALL.iter().filter(|ty| ty.is_float() && ty.bits() <= 16) {
            let format = ty.float_format().unwrap();
            for bits in (0..1 << ty.bits()).filter(|&bits| !format.decode(bits).is_nan()) {
                assert_eq!(format.encode(format.decode(bits)), bits, "{ty}");
            }
        }
    }

    #[test]
    fn rounding_agrees_with_the_processor() {
        let format = ElementType::F32.float_format().unwrap();
        for value in [0.1, -1e-40, 1e-46, 16_777_217.0, 16_777_219.0, 3.402_823_6e38, -0.0] {
            assert_eq!(format.encode(value), u64::from((value as f32).to_bits()), "{value}");
        }
    }

    #[test]
    fn overflow_follows_the_format() {
        let round = |ty: ElementType, value| {
            let format = ty.float_format().unwrap();
            format.decode(format.encode(value))
        };
        assert_eq!(round(ElementType::F8E4M3FN, 464.0), 448.0);
        assert!(round(ElementType::F8E4M3FN, 465.0).is_nan());
        assert_eq!(round(ElementType::F4E2M1FN, -100.0), -6.0);
        assert_eq!(round(ElementType::F16, 65_520.0), f64::INFINITY);
    }
}
