//! The total order of a type.

use runnel_ein::{Graph, Node};
use runnel_tensor::{BinaryOp, Comparison, ElementType};

/// An unsigned integer that is ordered as `x` is. Floats are in their total order, from the
/// negative NaNs to the positive ones, with -0 before +0.
pub fn total_order_key(graph: &mut Graph, x: Node) -> Node {
    let ty = graph.ty(x);
    let bits = graph.bitcast(x, ty.word());
    flip(graph, bits, ty, Comparison::Ge)
}

/// The value of type `ty` whose [`total_order_key`] is `key`.
pub fn from_total_order_key(graph: &mut Graph, key: Node, ty: ElementType) -> Node {
    let bits = flip(graph, key, ty, Comparison::Lt);
    graph.bitcast(bits, ty)
}

/// Flips the sign bit, and every bit of a negative float: one whose `bits` compare so with that bit.
fn flip(graph: &mut Graph, bits: Node, ty: ElementType, negative: Comparison) -> Node {
    let sign = match ty.float_format() {
        Some(format) => format.sign_bit(),
        None if ty.is_signed() => 1 << (ty.bits() - 1),
        None => 0,
    };
    if sign == 0 {
        return bits;
    }
    let mut flipped = graph.int(ty.word(), sign.into());
    if ty.is_float() {
        let negative = graph.compare(negative, bits, flipped);
        let all = graph.int(ty.word(), 2 * i128::from(sign) - 1);
        flipped = graph.select(negative, all, flipped);
    }
    graph.binary(BinaryOp::Xor, bits, flipped)
}
