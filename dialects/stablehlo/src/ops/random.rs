//! Random numbers. The generators lay out their bits as XLA's do.

use runnel_core::{Datum, Evaluation, Interpreter, OpView, Operation, ensure};
use runnel_tensor::{ElementType, Scalar, Tensor, TensorType};

use super::dynamic::{constant_operand, shape_operand};
use super::generate;
use crate::types::{BITS, FLOAT, Inferred, checked_size, operands, result, same_elements};

fn is_normal(op: &Operation) -> bool {
    op.attribute("rng_distribution").and_then(|it| it.as_enum_case("rng_distribution"))
        == Some("NORMAL")
}

pub fn rng_type(op: OpView<'_>) -> Inferred {
    let types @ [a, b] = &operands(op)?;
    same_elements(types, "C1")?;
    ensure!(a.rank() == 0 && b.rank() == 0, "needs bounds of rank 0");
    a.clone().holding(if is_normal(op.op) { FLOAT } else { BITS | FLOAT })?;
    shape_operand(op, 2, &[result(op)?.rank()])?;
    let Some(sizes) = constant_operand(op, 2) else { return a.reshaped(result(op)?.shape) };
    let sizes = sizes.into_iter().map(|size| checked_size(size.into(), "C3").map(Some));
    a.reshaped(sizes.collect::<Result<_, _>>()?)
}

/// The specification leaves the generator open. This one gives the same numbers on every run.
pub fn rng(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (a, b, ty) =
        (x[0].tensor()?.get(0), x[1].tensor()?.get(0), interpreter.result_type(op, 0)?);
    let element = ty.element;
    let key = interpreter.next_serial() << 32 | op.results[0].index() as u64;
    let bits = |counter: usize| join(&three_fry(key, counter as u64));
    let unit = |counter: usize| (bits(counter) >> 11) as f64 / 2f64.powi(53);
    let sample = |i: usize| {
        if !element.is_float() {
            let span = (b.to_int() - a.to_int()).max(1);
            return Scalar::from_int(element, a.to_int() + bits(i) as i128 % span);
        }
        if is_normal(op) {
            let radius = (-2.0 * (1.0 - unit(2 * i)).ln()).sqrt();
            let normal = radius * (std::f64::consts::TAU * unit(2 * i + 1)).cos();
            return Scalar::from_f64(element, a.to_f64() + b.to_f64() * normal);
        }
        let value = Scalar::from_f64(element, a.to_f64() + (b.to_f64() - a.to_f64()) * unit(i));
        if value == b { a } else { value }
    };
    Ok(vec![Tensor::from_fn(ty, sample).into()])
}

pub fn bit_generator_type(op: OpView<'_>) -> Inferred {
    let [_] = operands(op)?;
    Ok(vec![op.operand_type(0).clone(), op.result_type(1).clone()])
}

pub fn bit_generator(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (mut state, ty) = (x[0].tensor()?.clone(), interpreter.result_type(op, 1)?);
    let (element, length) = (ty.element, state.ty().element_count());
    let is_state = state.ty().element.bits() == 64 && matches!(length, 2 | 3);
    ensure!(is_state, "needs a state of two or three 64-bit words, not {} (C2)", state.ty());
    let [key, low, high] = [0, 1, 2 % length].map(|position| state.get(position).bits());
    let counter = |blocks: usize| (high << 64 | low).wrapping_add(blocks as u128);
    let words = if element.bits() == 64 { 2 } else { 1 };
    let algorithm = op.attribute("rng_algorithm").and_then(|it| it.as_enum_case("rng_algorithm"));
    let (blocks, bits) = if algorithm != Some("THREE_FRY") {
        let per_block = 4 / words;
        let bits = |i: usize| {
            join(&philox(key as u64, counter(i / per_block))[i % per_block * words..][..words])
        };
        let bits = Tensor::from_fn(ty.clone(), |i| Scalar::from_bits(element, bits(i)));
        (ty.element_count().div_ceil(per_block), vec![bits.into()])
    } else {
        // Two neighbours along one dimension share a block, unless each needs all of it.
        let even = ty.shape.iter().position(|size| size % 2 == 0);
        let longest = ty.shape.iter().position(|size| Some(size) == ty.shape.iter().max());
        let halved = even.or(longest).filter(|_| words == 1);
        let mut grid = TensorType::new(ElementType::U64, ty.shape.clone());
        halved.into_iter().for_each(|d| grid.shape[d] = grid.shape[d].div_ceil(2));
        let strides = grid.strides();
        let bits = generate(ty, |index| {
            let step =
                |d: usize| strides[d] * if halved == Some(d) { index[d] / 2 } else { index[d] };
            let block = three_fry(key as u64, counter((0..index.len()).map(step).sum()) as u64);
            Ok(Scalar::from_bits(element, join(&block[halved.map_or(0, |d| index[d] % 2)..])))
        })?;
        (grid.element_count(), bits)
    };
    for position in 1..length {
        let word = counter(blocks) >> (64 * (position - 1));
        state.set(position, Scalar::from_bits(state.ty().element, word));
    }
    Ok([vec![state.into()], bits].concat())
}

fn join(words: &[u32]) -> u128 {
    words.iter().rfold(0, |bits, &word| bits << 32 | u128::from(word))
}

/// ThreeFry-2x32 with 20 rounds.
fn three_fry(key: u64, counter: u64) -> [u32; 2] {
    let (low, high) = (key as u32, (key >> 32) as u32);
    let keys = [low, high, low ^ high ^ 0x1BD1_1BDA];
    let (mut x, mut y) =
        ((counter as u32).wrapping_add(low), ((counter >> 32) as u32).wrapping_add(high));
    for group in 1..=5 {
        for rotation in if group % 2 == 1 { [13, 15, 26, 6] } else { [17, 29, 16, 24] } {
            x = x.wrapping_add(y);
            y = y.rotate_left(rotation) ^ x;
        }
        x = x.wrapping_add(keys[group % 3]);
        y = y.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    [x, y]
}

/// Philox-4x32 with 10 rounds.
fn philox(key: u64, counter: u128) -> [u32; 4] {
    let mut key = [key as u32, (key >> 32) as u32];
    let mut words = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
    for _ in 0..10 {
        let (first, second) =
            (u64::from(words[0]) * 0xD251_1F53, u64::from(words[2]) * 0xCD9E_8D57);
        let mix = |product: u64, word: u32, key: u32| (product >> 32) as u32 ^ word ^ key;
        words = [
            mix(second, words[1], key[0]),
            second as u32,
            mix(first, words[3], key[1]),
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generators_give_their_published_values() {
        assert_eq!(three_fry(0, 0), [0x6B20_0159, 0x99BA_4EFE]);
        assert_eq!(philox(0, 0), [0x6627_E8D5, 0xE169_C58D, 0xBC57_AC4C, 0x9B00_DBD8]);
    }
}
