//! Bounds on integer expressions, which decide comparisons and prove loads in range.

use runnel_tensor::{BinaryOp, Comparison, ElementType};

use super::{Affine, Expr, Graph, Reducer};

/// The values from `least` to `greatest`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// The lower bound.
    pub least: i128,
    /// The upper bound.
    pub greatest: i128,
}

impl Range {
    /// Every value of a type. For a float it is wider than any integer type.
    pub(crate) fn of_type(ty: ElementType) -> Self {
        let (least, greatest) = ty.integer_range().unwrap_or((-(1 << 65), 1 << 65));
        Self { least, greatest }
    }

    /// The indices of a dimension of this size.
    pub fn of_extent(extent: usize) -> Self {
        Self { least: 0, greatest: extent as i128 - 1 }
    }

    /// Whether every value of `other` is in this range.
    pub fn covers(self, other: Self) -> bool {
        self.least <= other.least && other.greatest <= self.greatest
    }

    /// Whether every value can be held in `ty`.
    pub fn fits(self, ty: ElementType) -> bool {
        ty.integer_range().is_some() && Self::of_type(ty).covers(self)
    }

    fn between(least: i128, greatest: i128) -> Self {
        Self { least, greatest }
    }

    /// The result of comparing any value of this range with any of `other`, if it is the same.
    fn decide(self, op: Comparison, other: Self) -> Option<bool> {
        let possible = [
            (self.least < other.greatest).then_some(std::cmp::Ordering::Less),
            (self.least <= other.greatest && other.least <= self.greatest)
                .then_some(std::cmp::Ordering::Equal),
            (self.greatest > other.least).then_some(std::cmp::Ordering::Greater),
        ];
        let mut results = possible.into_iter().flatten().map(|order| op.holds_for(Some(order)));
        let first = results.next()?;
        results.all(|result| result == first).then_some(first)
    }
}

impl Graph {
    /// Bounds on a linear combination, computed without wrapping.
    pub(super) fn affine_range(&self, affine: &Affine) -> Range {
        let mut sum = Range::between(affine.offset.into(), affine.offset.into());
        for &(node, coefficient) in &affine.terms {
            let Range { least, greatest } = self.range(node);
            let [a, b] = [least, greatest].map(|end| end.saturating_mul(coefficient.into()));
            sum.least = sum.least.saturating_add(a.min(b));
            sum.greatest = sum.greatest.saturating_add(a.max(b));
        }
        sum
    }

    pub(super) fn range_of(&self, expr: &Expr, ty: ElementType) -> Range {
        let exact = ty.integer_range().and_then(|_| self.range_without_wrapping(expr));
        exact.filter(|range| range.fits(ty)).unwrap_or(Range::of_type(ty))
    }

    fn range_without_wrapping(&self, expr: &Expr) -> Option<Range> {
        Some(match *expr {
            Expr::Constant(value) => Range::between(value.to_int(), value.to_int()),
            Expr::Var(var) => Range::of_extent(var.extent.max(1)),
            Expr::Affine(ref affine) => self.affine_range(affine),
            Expr::FloorDiv(x, divisor) => {
                let (x, divisor) = (self.range(x), i128::from(divisor));
                Range::between(x.least.div_euclid(divisor), x.greatest.div_euclid(divisor))
            }
            Expr::Modulo(_, divisor) => Range::of_extent(divisor as usize),
            Expr::Convert(x, _) => self.range(x),
            Expr::Compare(op, x, y) if !self.ty(x).is_float() => {
                let result = self.range(x).decide(op, self.range(y))?.into();
                Range::between(result, result)
            }
            Expr::Select(_, x, y) | Expr::Branch(_, x, y) => {
                let (x, y) = (self.range(x), self.range(y));
                Range::between(x.least.min(y.least), x.greatest.max(y.greatest))
            }
            Expr::Binary(op, x, y) => {
                let (x, y) = (self.range(x), self.range(y));
                match op {
                    BinaryOp::Add => Range::between(x.least + y.least, x.greatest + y.greatest),
                    BinaryOp::Sub => Range::between(x.least - y.greatest, x.greatest - y.least),
                    BinaryOp::Min => {
                        Range::between(x.least.min(y.least), x.greatest.min(y.greatest))
                    }
                    BinaryOp::Max => {
                        Range::between(x.least.max(y.least), x.greatest.max(y.greatest))
                    }
                    BinaryOp::And if y.least >= 0 => Range::between(0, y.greatest),
                    _ => return None,
                }
            }
            Expr::Part(reduction, 1) => match &self[reduction] {
                Expr::Reduce(r) if matches!(r.reducer, Reducer::ArgMin | Reducer::ArgMax) => {
                    Range::of_extent(r.vars.first()?.extent.max(1))
                }
                _ => return None,
            },
            _ => return None,
        })
    }
}
