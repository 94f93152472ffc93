//! Elementwise ops.

use std::ops::{Add, Div, Mul, Neg, Sub};

use runnel_core::OpName;
use runnel_stablehlo::{Chlo, StableHlo};
use runnel_tensor::{ElementType, TensorType};

use super::Term;

macro_rules! operators {
    ($($name:ident $method:ident $kind:ident,)*) => {$(
        impl $name for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.zip(StableHlo::$kind, other)
            }
        }

        impl $name<f64> for Term<'_> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.zip(StableHlo::$kind, self.filled(other))
            }
        }

        impl<'e> $name<Term<'e>> for f64 {
            type Output = Term<'e>;

            fn $method(self, other: Term<'e>) -> Term<'e> {
                other.filled(self).zip(StableHlo::$kind, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    Div div Divide,
}

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(StableHlo::Negate)
    }
}

impl Term<'_> {
    pub fn map(self, kind: impl Into<OpName>) -> Self {
        self.emitter.op(kind, &[self]).gives(self.ty())
    }

    pub fn zip(self, kind: impl Into<OpName>, other: Self) -> Self {
        self.emitter.op(kind, &[self, other]).gives(self.ty())
    }

    fn retyped(self, kind: StableHlo, element: ElementType) -> Self {
        self.emitter.op(kind, &[self]).gives(TensorType::new(element, self.shape()))
    }

    /// A real type takes the real part.
    pub fn convert(self, element: ElementType) -> Self {
        let this = if element.is_complex() { self } else { self.real() };
        if this.element() == element { this } else { this.retyped(StableHlo::Convert, element) }
    }

    pub fn convert_like(self, other: Self) -> Self {
        self.convert(other.element())
    }

    pub fn real(self) -> Self {
        if self.is_complex() { self.retyped(StableHlo::Real, self.element().real()) } else { self }
    }

    pub fn imaginary(self) -> Self {
        self.retyped(StableHlo::Imag, self.element().real())
    }

    pub fn conj(self) -> Self {
        if self.is_complex() { self.map(Chlo::Conj) } else { self }
    }

    /// The complex number with this real part.
    pub fn plus_i(self, imaginary: Self) -> Self {
        let element = self.element().complex().unwrap_or(ElementType::C64);
        let ty = TensorType::new(element, self.shape());
        self.emitter.op(StableHlo::Complex, &[self, imaginary]).gives(ty)
    }

    pub fn abs(self) -> Self {
        self.retyped(StableHlo::Abs, self.element().real())
    }

    pub fn exp(self) -> Self {
        self.map(StableHlo::Exponential)
    }

    pub fn rsqrt(self) -> Self {
        self.map(StableHlo::Rsqrt)
    }

    pub fn square(self) -> Self {
        self * self
    }

    /// `direction` is `EQ`, `NE`, `LT`, `LE`, `GT` or `GE`.
    pub fn compare(self, direction: &str, other: Self) -> Self {
        let op = self.emitter.op(StableHlo::Compare, &[self, other]);
        op.with_case("comparison_direction", "comparison_direction", direction)
            .gives(TensorType::new(ElementType::Bool, self.shape()))
    }

    pub fn equals(self, other: Self) -> Self {
        self.compare("EQ", other)
    }

    pub fn below(self, other: Self) -> Self {
        self.compare("LT", other)
    }

    pub fn is_zero(self) -> Self {
        self.equals(self.zeros())
    }

    pub fn and(self, other: Self) -> Self {
        self.zip(StableHlo::And, other)
    }

    pub fn or(self, other: Self) -> Self {
        self.zip(StableHlo::Or, other)
    }

    pub fn select(self, on_true: Self, on_false: Self) -> Self {
        self.emitter.op(StableHlo::Select, &[self, on_true, on_false]).gives(on_true.ty())
    }

    /// Zero where `condition` fails.
    pub fn only_where(self, condition: Self) -> Self {
        condition.select(self, self.zeros())
    }

    /// Zero where `condition` holds.
    pub fn except_where(self, condition: Self) -> Self {
        condition.select(self.zeros(), self)
    }

    /// One in place of each zero, for a divisor whose quotient does not matter there.
    pub fn nonzero(self) -> Self {
        self.is_zero().select(self.filled(1.0), self)
    }

    pub fn clamp(self, low: Self, high: Self) -> Self {
        self.emitter.op(StableHlo::Clamp, &[low, self, high]).gives(self.ty())
    }
}
