//! Operations on the bits of elements.

use runnel_ein::{Graph, Node};
use runnel_tensor::{BinaryOp, ElementType, TensorType};

use super::movement::choose;
use crate::emit::{Emitter, Sketch, Value};

/// The parts of a tensor of type `to` with the bits of `parts`. The narrower of the two element
/// types has an extra last dimension, along which the low bits come first.
pub(crate) fn reinterpret(emitter: &mut Emitter, parts: &[Value], to: &TensorType) -> Vec<Value> {
    let from = emitter.ty(parts[0]);
    let (source, target) = (from.element, to.element.real());
    let (source_bits, target_bits) = (i64::from(source.bits()), i64::from(target.bits()));
    let common = from.rank().min(to.rank());
    emitter.define(&to.shape, |sketch, at| {
        let word = |sketch: &mut Sketch, number: Node| {
            let mut position = at[..common].to_vec();
            if from.rank() > common {
                position.push(sketch.floor_div(number, parts.len() as i64));
            }
            let part = sketch.modulo(number, parts.len() as i64);
            let options = sketch.read_each(parts, &position);
            let value = choose(sketch, part, &options);
            sketch.bitcast(value, source.word())
        };
        let part = |part: i64| {
            let element = at.get(common).map(|&index| (index, i64::from(to.element.bits())));
            let offset = sketch.affine(element, part * target_bits);
            let first = sketch.floor_div(offset, source_bits);
            let (low, skipped) = (word(sketch, first), sketch.modulo(offset, source_bits));
            let skipped = sketch.convert_like(skipped, low);
            let low = sketch.binary(BinaryOp::ShiftRightLogical, low, skipped);
            let mut bits = sketch.convert(low, target.word());
            for later in 1..target_bits / source_bits {
                let number = sketch.offset(first, later);
                let higher = word(sketch, number);
                let higher = sketch.convert_like(higher, bits);
                let shift = sketch.int(target.word(), (later * source_bits).into());
                let higher = sketch.binary(BinaryOp::ShiftLeft, higher, shift);
                bits = sketch.or(bits, higher);
            }
            sketch.bitcast(bits, target)
        };
        (0..i64::from(to.element.bits()) / target_bits).map(part).collect()
    })
}

/// The high half of the product of two integers.
pub(crate) fn high_product(graph: &mut Graph, x: Node, y: Node) -> Node {
    use BinaryOp::{ShiftRightArithmetic, ShiftRightLogical};
    let ty = graph.ty(x);
    let shift = if ty.is_signed() { ShiftRightArithmetic } else { ShiftRightLogical };
    let down = |graph: &mut Graph, op: BinaryOp, value: Node, bits: u32| {
        let bits = graph.int(graph.ty(value), bits.into());
        graph.binary(op, value, bits)
    };
    if let Some(wide) = ElementType::integer(2 * ty.bits(), ty.is_signed()) {
        let [x, y] = [x, y].map(|factor| graph.convert(factor, wide));
        let product = graph.mul(x, y);
        let high = down(graph, shift, product, ty.bits());
        return graph.convert(high, ty);
    }
    // Long multiplication by halves, in which only the high halves have signs.
    let mask = graph.int(ty, u32::MAX.into());
    let halves = |graph: &mut Graph, value| (graph.and(value, mask), down(graph, shift, value, 32));
    let ((x_low, x_high), (y_low, y_high)) = (halves(graph, x), halves(graph, y));
    let multiply_add = |graph: &mut Graph, a: Node, b: Node, addend: Node| {
        let product = graph.mul(a, b);
        graph.add(product, addend)
    };
    let lowest = graph.mul(x_low, y_low);
    let carry = down(graph, ShiftRightLogical, lowest, 32);
    let first = multiply_add(graph, x_high, y_low, carry);
    let (first_low, first_high) = halves(graph, first);
    let second = multiply_add(graph, x_low, y_high, first_low);
    let second_high = down(graph, shift, second, 32);
    let carries = graph.add(first_high, second_high);
    multiply_add(graph, x_high, y_high, carries)
}
