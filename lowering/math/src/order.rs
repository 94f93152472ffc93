//! The total order of a type.

use runnel_ein::{Graph, Node};
use runnel_tensor::{BinaryOp, Comparison};

/// An unsigned integer that is ordered as `x` is. Floats are in their total order, from the
/// negative NaNs to the positive ones, with -0 before +0.
pub fn total_order_key(graph: &mut Graph, x: Node) -> Node {
    let ty = graph.ty(x);
    let word = ty.word();
    let sign = match ty.float_format() {
        Some(format) => format.sign_bit(),
        None if ty.is_signed() => 1 << (ty.bits() - 1),
        None => 0,
    };
    let bits = graph.bitcast(x, word);
    if sign == 0 {
        return bits;
    }
    let mut flipped = graph.int(word, sign.into());
    if ty.is_float() {
        let negative = graph.compare(Comparison::Ge, bits, flipped);
        let all = graph.int(word, 2 * i128::from(sign) - 1);
        flipped = graph.select(negative, all, flipped);
    }
    graph.binary(BinaryOp::Xor, bits, flipped)
}
