//! Nodes with operators, so that a formula reads like its mathematics.

use std::cell::RefCell;
use std::ops;

use runnel_ein::{Expr, Graph, Node};
use runnel_tensor::{BinaryOp, Comparison, ElementType, FloatFormat, Scalar, UnaryOp};

use crate::expand::{Options, expansion};
use crate::sign::Side;

/// A list of numbers for each of f32 and f64.
pub(crate) struct Table {
    pub(crate) single: &'static [f64],
    pub(crate) double: &'static [f64],
}

/// A graph that several [`Value`]s add to.
pub(crate) struct Builder {
    graph: RefCell<Graph>,
    /// If set, each step that is not native is expanded as it is built.
    target: Option<Options>,
}

impl Builder {
    /// Lends `graph` to a builder for the time of `build`.
    pub(crate) fn with<R>(
        graph: &mut Graph,
        target: Option<Options>,
        build: impl FnOnce(&Self) -> R,
    ) -> R {
        let builder = Self { graph: RefCell::new(std::mem::take(graph)), target };
        let result = build(&builder);
        *graph = builder.graph.into_inner();
        result
    }

    pub(crate) fn value(&self, node: Node) -> Value<'_> {
        Value { builder: self, node }
    }

    fn build(&self, expr: Expr) -> Value<'_> {
        let native = |options| crate::is_native(&self.graph.borrow(), &expr, options);
        let target = self.target.as_ref().filter(|options| !native(options));
        let expanded = target.and_then(|options| expansion(self, &expr, options));
        expanded.unwrap_or_else(|| self.value(self.graph.borrow_mut().build(expr)))
    }
}

/// A node, and the graph that it belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    builder: &'a Builder,
    pub(crate) node: Node,
}

/// A value, or a number that takes the type of the value beside it.
pub(crate) trait Operand<'a>: Copy {
    fn beside(self, other: Value<'a>) -> Value<'a>;
}

impl<'a> Operand<'a> for Value<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Value<'a>) -> Value<'a> {
        other.builder.build(Expr::Constant(Scalar::from_f64(other.ty(), self)))
    }
}

macro_rules! integer_operands {
    ($($ty:ty),*) => {$(
        impl<'a> Operand<'a> for $ty {
            fn beside(self, other: Value<'a>) -> Value<'a> {
                other.builder.build(Expr::Constant(Scalar::from_int(other.ty(), self.into())))
            }
        }
    )*};
}

integer_operands!(i32, u32, u64, i128);

macro_rules! methods {
    (unary: $($unary:ident $unary_op:ident),*; binary: $($binary:ident $binary_op:ident),*;
     compare: $($compare:ident $comparison:ident),*;) => {
        $(pub(crate) fn $unary(self) -> Self {
            self.unary(UnaryOp::$unary_op)
        })*
        $(pub(crate) fn $binary(self, other: impl Operand<'a>) -> Self {
            self.binary(BinaryOp::$binary_op, other)
        })*
        $(pub(crate) fn $compare(self, other: impl Operand<'a>) -> Self {
            self.compare(Comparison::$comparison, other)
        })*
    };
}

impl<'a> Value<'a> {
    methods! {
        unary: abs Abs, floor Floor, round RoundEven, sqrt Sqrt, rsqrt Rsqrt, exp Exp, exp2 Exp2,
            log Log, log1p Log1p, expm1 Expm1, sin Sin, cos Cos, tan Tan, cbrt Cbrt;
        binary: min Min, max Max, pow Pow, atan2 Atan2, ldexp Ldexp, shift_right_signed ShiftRightArithmetic;
        compare: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge;
    }

    pub(crate) fn ty(self) -> ElementType {
        self.builder.graph.borrow().ty(self.node)
    }

    pub(crate) fn as_constant(self) -> Option<Scalar> {
        self.builder.graph.borrow().as_constant(self.node)
    }

    /// `number`, in this value's type.
    pub(crate) fn constant(self, number: impl Operand<'a>) -> Self {
        number.beside(self)
    }

    pub(crate) fn unary(self, op: UnaryOp) -> Self {
        self.builder.build(Expr::Unary(op, self.node))
    }

    pub(crate) fn binary(self, op: BinaryOp, other: impl Operand<'a>) -> Self {
        self.builder.build(Expr::Binary(op, self.node, other.beside(self).node))
    }

    pub(crate) fn compare(self, op: Comparison, other: impl Operand<'a>) -> Self {
        self.builder.build(Expr::Compare(op, self.node, other.beside(self).node))
    }

    /// `self * factor + addend`, rounded once.
    pub(crate) fn fma(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Self {
        self.builder.build(Expr::Fma(self.node, factor.beside(self).node, addend.beside(self).node))
    }

    /// `chosen` where this condition holds, and `otherwise` elsewhere.
    pub(crate) fn select(self, chosen: Self, otherwise: impl Operand<'a>) -> Self {
        self.builder.build(Expr::Select(self.node, chosen.node, otherwise.beside(chosen).node))
    }

    /// This value, but `replacement` where `condition` holds.
    pub(crate) fn unless(self, condition: Self, replacement: impl Operand<'a>) -> Self {
        condition.select(replacement.beside(self), self)
    }

    /// As [`Value::unless`], for a replacement that is seldom needed and worth skipping.
    pub(crate) fn unless_rarely(self, condition: Self, replacement: Self) -> Self {
        self.builder.build(Expr::Branch(condition.node, replacement.node, self.node))
    }

    pub(crate) fn convert(self, ty: ElementType) -> Self {
        self.builder.build(Expr::Convert(self.node, ty))
    }

    pub(crate) fn bitcast(self, ty: ElementType) -> Self {
        self.builder.build(Expr::Bitcast(self.node, ty))
    }

    /// The unsigned integer that stores this value.
    pub(crate) fn bits(self) -> Self {
        self.bitcast(self.ty().word())
    }

    /// The lesser of this and `bound`. A NaN here stays. Unlike `Min`, it is one instruction.
    pub(crate) fn at_most(self, bound: impl Operand<'a>) -> Self {
        self.unless(self.gt(bound), bound)
    }

    /// The greater of this and `bound`. A NaN here stays.
    pub(crate) fn at_least(self, bound: impl Operand<'a>) -> Self {
        self.unless(self.lt(bound), bound)
    }

    pub(crate) fn clamp(self, least: f64, greatest: f64) -> Self {
        self.at_least(least).at_most(greatest)
    }
}

/// Operations on f32 and f64.
impl<'a> Value<'a> {
    pub(crate) fn is_single(self) -> bool {
        self.ty() == ElementType::F32
    }

    /// `single` for an f32, and `double` for an f64.
    pub(crate) fn by_type<T>(self, single: T, double: T) -> T {
        if self.is_single() { single } else { double }
    }

    pub(crate) fn format(self) -> FloatFormat {
        format(self.ty())
    }

    pub(crate) fn least_normal(self) -> f64 {
        self.by_type(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    /// The number of this type whose last place is worth one, even after adding a small integer.
    pub(crate) fn integer_shifter(self) -> f64 {
        1.5 * 2f64.powi(self.format().mantissa_bits as i32)
    }

    pub(crate) fn table(self, table: &Table) -> &'static [f64] {
        self.by_type(table.single, table.double)
    }

    /// The polynomial with the coefficients in `table`, by Horner's rule.
    pub(crate) fn polynomial(self, table: &Table) -> Self {
        self.horner(self.table(table))
    }

    /// The polynomial with these coefficients, constant term first.
    pub(crate) fn horner(self, coefficients: &[f64]) -> Self {
        let terms = coefficients.iter().rev().map(|&coefficient| self.constant(coefficient));
        terms.reduce(|sum, term| sum.fma(self, term)).unwrap_or_else(|| self.constant(0.0))
    }

    /// `e^(self * factor)`, for a product that is exact or whose rounding is made up for.
    ///
    /// The scheduler may fold a scale into the exponential of a plain product, which rounds the
    /// argument again. It leaves a fused one alone.
    pub(crate) fn exp_of_product(self, factor: impl Operand<'a>) -> Self {
        self.fma(factor, 0.0).exp()
    }

    /// Lets a formula leave out a test. It must give the same bits as with the test, because another
    /// copy of this value may be loaded, and have no form to show.
    pub(crate) fn side(self) -> Option<Side> {
        Side::of(&self.builder.graph.borrow(), self.node)
    }

    pub(crate) fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub(crate) fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    pub(crate) fn is_finite(self) -> Self {
        self.abs().lt(f64::INFINITY)
    }

    /// Whether the sign is set, as it is in -0.
    pub(crate) fn is_sign_negative(self) -> Self {
        self.bitcast(self.by_type(ElementType::I32, ElementType::I64)).lt(0)
    }

    /// This value, negated if the sign of `other` is set.
    pub(crate) fn times_sign_of(self, other: Self) -> Self {
        (self.bits() ^ (other.bits() & self.format().sign_bit())).bitcast(self.ty())
    }

    pub(crate) fn copy_sign(self, other: Self) -> Self {
        self.abs().times_sign_of(other)
    }

    pub(crate) fn negated_if(self, condition: Self) -> Self {
        condition.select(-self, self)
    }

    /// `function` of this value, computed in f64 and rounded back.
    pub(crate) fn in_double(self, function: impl FnOnce(Self) -> Self) -> Self {
        function(self.convert(ElementType::F64)).convert(self.ty())
    }
}

/// The layout of a float type.
pub(crate) fn format(ty: ElementType) -> FloatFormat {
    ty.float_format().expect("only floats reach the float formulas")
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, T: Operand<'a>> ops::$trait<T> for Value<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<'a> ops::$trait<Value<'a>> for f64 {
            type Output = Value<'a>;

            fn $method(self, other: Value<'a>) -> Value<'a> {
                self.beside(other).binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or,
    BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRightLogical
);

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}
