//! The complementary and the inverse error function.

use crate::coefficients::{ERF_INV, ERF_INV_END, ERF_INV_TAIL, ERF_NEAR, ERFC};
use crate::pair::Pair;
use crate::value::Value;

pub(crate) fn erfc(x: Value) -> Value {
    let size = x.abs().at_most(28.0);
    let square = Pair::product(size, size);
    let w = 2.0 / (size + 2.0);
    // The rounding errors of `w` and of the square would both be magnified.
    let w_error = (w * -0.5).fma(size, 1.0 - w);
    let factor = w.fma(w_error, w - 0.5).polynomial(&ERFC);
    let tail = w.fma(w_error - square.low, w) * factor * size.exp_of_product(-size);
    let near = (-x).fma(square.high.polynomial(&ERF_NEAR), 1.0 - x);
    tail.unless(x.lt(0.0), 2.0 - tail).unless(size.lt(0.5), near)
}

pub(crate) fn erf_inv(x: Value) -> Value {
    let w = -(-x).fma(x, 1.0).log();
    let root = w.sqrt();
    let mut tail = (root - 3.25).polynomial(&ERF_INV_TAIL);
    if !x.is_single() {
        tail = tail.unless(w.gt(16.0), (root - 5.0).polynomial(&ERF_INV_END));
    }
    let tail = tail.unless(w.eq(f64::INFINITY), f64::INFINITY);
    x * (w - 3.125).polynomial(&ERF_INV).unless_rarely(w.gt(6.25), tail)
}
