//! Numbers of twice the precision, as the unevaluated sum of two floats.
//!
//! The arithmetic assumes finite values, and products that do not underflow.

use std::ops;

use crate::value::{Operand, Table, Value};

/// `high + low`, where `low` is far smaller.
#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub(crate) high: Value<'a>,
    pub(crate) low: Value<'a>,
}

impl<'a> Pair<'a> {
    /// A float, exactly. Its low part is -0, whose addition the graph leaves out.
    pub(crate) fn exact(value: Value<'a>) -> Self {
        Self { high: value, low: value.constant(-0.0) }
    }

    /// The constant whose parts are in `table`, in the type of `like`.
    pub(crate) fn constant(like: Value<'a>, table: &Table) -> Self {
        let parts = like.table(table);
        Self { high: like.constant(parts[0]), low: like.constant(parts[1]) }
    }

    /// The exact sum.
    pub(crate) fn sum(a: Value<'a>, b: impl Operand<'a>) -> Self {
        let (b, high) = (b.beside(a), a + b);
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// The exact sum, when `greater` is zero or at least as large as `lesser`.
    pub(crate) fn ordered_sum(greater: Value<'a>, lesser: Value<'a>) -> Self {
        let high = greater + lesser;
        Self { high, low: lesser - (high - greater) }
    }

    /// The exact product.
    pub(crate) fn product(a: Value<'a>, b: impl Operand<'a>) -> Self {
        let high = a * b;
        Self { high, low: a.fma(b, -high) }
    }

    /// The nearest float.
    pub(crate) fn rounded(self) -> Value<'a> {
        self.high + self.low
    }

    pub(crate) fn map(self, function: impl Fn(Value<'a>) -> Value<'a>) -> Self {
        Self { high: function(self.high), low: function(self.low) }
    }

    /// This number, but `replacement` where `condition` holds.
    pub(crate) fn unless(self, condition: Value<'a>, replacement: Self) -> Self {
        let high = self.high.unless(condition, replacement.high);
        Self { high, low: self.low.unless(condition, replacement.low) }
    }

    pub(crate) fn plus(self, other: impl Operand<'a>) -> Self {
        let sum = Self::sum(self.high, other);
        Self::ordered_sum(sum.high, sum.low + self.low)
    }

    pub(crate) fn times(self, other: impl Operand<'a>) -> Self {
        let product = Self::product(self.high, other);
        Self { high: product.high, low: self.low.fma(other, product.low) }
    }
}

/// The error is relative to the operands, and so greater when they cancel.
impl ops::Add for Pair<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = Self::sum(self.high, other.high);
        Self::ordered_sum(sum.high, sum.low + (self.low + other.low))
    }
}

impl ops::Neg for Pair<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(|part| -part)
    }
}

impl ops::Mul for Pair<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let Self { high, low } = self.times(other.high);
        Self { high, low: self.high.fma(other.low, low) }
    }
}

impl ops::Div for Pair<'_> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let high = self.high / other.high;
        let remainder = (-high).fma(other.low, (-high).fma(other.high, self.high) + self.low);
        Self { high, low: remainder / other.high }
    }
}
