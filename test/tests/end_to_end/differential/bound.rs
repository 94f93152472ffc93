//! What is known in advance about a float tensor, from which its tolerance follows.

use runnel::tensor::ElementType;

/// The roundings that one sum in blocks, or one elementary function, may be worth.
const ROUNDINGS: f64 = 16.0;

/// Bounds on every element of a tensor.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    /// On its absolute value, were all the terms that make it of one sign. It is infinite if the
    /// tensor may hold infinities and NaNs.
    pub magnitude: f64,
    /// On its distance from the exact value.
    pub error: f64,
}

/// The relative error of one rounding, which is zero for integers.
pub fn rounding(ty: ElementType) -> f64 {
    ty.float_format().map_or(0.0, |format| 0.5f64.powi(format.mantissa_bits as i32))
}

impl Bound {
    pub fn exact(magnitude: f64) -> Self {
        Self { magnitude, error: 0.0 }
    }

    /// For a value that is one or the other.
    pub fn either(self, other: Self) -> Self {
        Self { magnitude: self.magnitude.max(other.magnitude), error: self.error.max(other.error) }
    }

    pub fn plus(self, other: Self, ty: ElementType) -> Self {
        Self { magnitude: self.magnitude + other.magnitude, error: self.error + other.error }
            .rounded(ty, 1.0)
    }

    pub fn times(self, other: Self, ty: ElementType) -> Self {
        let error = self.error * (other.magnitude + other.error) + other.error * self.magnitude;
        Self { magnitude: self.magnitude * other.magnitude, error }.rounded(ty, 1.0)
    }

    /// For a sum of `count` such terms. A sum of 16-bit floats may round every partial sum. The
    /// oracle does so in `f64`, by up to half a unit each time, which shows if that is the type.
    pub fn summed(self, count: usize, ty: ElementType) -> Self {
        let count = count as f64;
        let roundings = if ty.bits() < 32 { count } else { count.min(ROUNDINGS) };
        let roundings = roundings + if ty == ElementType::F64 { count / 2.0 } else { 0.0 };
        Self { magnitude: self.magnitude * count, error: self.error * count }.rounded(ty, roundings)
    }

    /// For `count` such terms that are added in order, as a scatter's updates are. The `k`th sum is
    /// rounded by up to half a unit of `k` terms.
    pub fn accumulated(self, count: usize, ty: ElementType) -> Self {
        let in_blocks = self.summed(count, ty);
        let in_order = Self { error: self.error * count as f64, ..in_blocks };
        in_blocks.either(in_order.rounded(ty, (count + 1) as f64 / 4.0))
    }

    /// For a function whose value and slope are at most these.
    pub fn through(self, magnitude: f64, slope: f64, ty: ElementType) -> Self {
        let error = slope * self.rounded(ty, 2.0).error;
        Self { magnitude, error }.rounded(ty, if ty.bits() < 32 { 2.0 } else { ROUNDINGS })
    }

    /// After this many roundings, each of which may also underflow.
    pub fn rounded(self, ty: ElementType, count: f64) -> Self {
        Self { error: self.error + count * rounding(ty) * (self.magnitude + 1e-4), ..self }
    }

    /// Whether the tolerance is still tight enough to show a fault, and nothing overflows.
    pub fn is_telling(self, ty: ElementType) -> bool {
        let limit = if ty == ElementType::F16 { 3e4 } else { 1e7 };
        let share = if ty.bits() < 32 { 0.1 } else { 0.01 };
        !ty.is_float()
            || self.error == 0.0
            || (self.magnitude < limit && self.error < share * self.magnitude)
    }
}
