//! Counter-based random bits, laid out as XLA lays them out.

use runnel_ein::{Graph, Node};
use runnel_tensor::BinaryOp::{self, ShiftLeft, ShiftRightLogical, Xor};
use runnel_tensor::ElementType::{F64, U32, U64};
use runnel_tensor::{Comparison, TensorType, UnaryOp};

use super::movement::choose;
use super::replaced;
use crate::emit::{Emitter, Sketch, Value};

/// A generator, whose state is a vector of `u64`: a key, then a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    /// ThreeFry-2x32 with 20 rounds.
    ThreeFry,
    /// Philox-4x32 with 10 rounds. If the state has two words, the key is also the top of the
    /// counter.
    Philox,
}

/// The next state, and a tensor of type `ty` filled with random bits.
pub(crate) fn random_bits(
    emitter: &mut Emitter,
    algorithm: Algorithm,
    state: Value,
    ty: &TensorType,
) -> Vec<Value> {
    let wide = ty.element.bits() == 64;
    let halved = halved_dimension(&ty.shape).filter(|_| algorithm == Algorithm::ThreeFry && !wide);
    let counted = match halved {
        Some(d) => TensorType::new(U64, replaced(&ty.shape, d, ty.shape[d].div_ceil(2))),
        None => ty.clone(),
    };
    let per_block = match algorithm {
        Algorithm::ThreeFry => 1,
        Algorithm::Philox => 4 >> u8::from(wide),
    };
    let state_type = emitter.ty(state);
    let next = emitter.define_one(&state_type.shape, |sketch, at| {
        let blocks = sketch.index(counted.element_count().div_ceil(per_block) as i64);
        let words = advance(sketch, state, blocks);
        let word = choose(sketch, at[0], &words);
        sketch.bitcast(word, state_type.element)
    });
    let bits = emitter.define_one(&ty.shape, |sketch, at| {
        let (block, lane) = match halved {
            Some(d) => {
                let pair = replaced(at, d, sketch.floor_div(at[d], 2));
                (sketch.linearize(&pair, &counted.shape), sketch.modulo(at[d], 2))
            }
            None => {
                let (position, size) = (sketch.linearize(at, &ty.shape), per_block as i64);
                (sketch.floor_div(position, size), sketch.modulo(position, size))
            }
        };
        let [key, low, high] = advance(sketch, state, block).map(|word| halves(sketch, word));
        let mut words = match algorithm {
            Algorithm::ThreeFry => three_fry(sketch, key, low).to_vec(),
            Algorithm::Philox => philox(sketch, key, [low[0], low[1], high[0], high[1]]).to_vec(),
        };
        if wide {
            words = words.chunks(2).map(|pair| whole(sketch, [pair[0], pair[1]])).collect();
        }
        let word = choose(sketch, lane, &words);
        let word = sketch.convert(word, ty.element.word());
        sketch.bitcast(word, ty.element)
    });
    vec![next, bits]
}

/// The dimension along which neighbours take the two words of one ThreeFry block.
fn halved_dimension(shape: &[usize]) -> Option<usize> {
    let longest = shape.iter().max();
    let even = shape.iter().position(|size| size % 2 == 0);
    even.or_else(|| shape.iter().position(|size| Some(size) == longest))
}

/// The key, and the low and the high word of the counter after `blocks` more blocks.
fn advance(sketch: &mut Sketch, state: Value, blocks: Node) -> [Node; 3] {
    let length = sketch.shape(state)[0] as i64;
    let [key, low, high] = [0, 1, 2 % length].map(|position| {
        let position = sketch.index(position);
        let word = sketch.read(state, &[position]);
        sketch.bitcast(word, U64)
    });
    let blocks = sketch.convert(blocks, U64);
    let advanced = sketch.add(low, blocks);
    let wrapped = sketch.compare(Comparison::Lt, advanced, low);
    let carry = sketch.convert(wrapped, U64);
    [key, advanced, sketch.add(high, carry)]
}

fn with_constant(graph: &mut Graph, op: BinaryOp, x: Node, constant: u32) -> Node {
    let constant = graph.int(graph.ty(x), constant.into());
    graph.binary(op, x, constant)
}

/// The low and the high half of a `u64`.
fn halves(graph: &mut Graph, word: Node) -> [Node; 2] {
    [word, with_constant(graph, ShiftRightLogical, word, 32)].map(|half| graph.convert(half, U32))
}

fn whole(graph: &mut Graph, halves: [Node; 2]) -> Node {
    let [low, high] = halves.map(|half| graph.convert(half, U64));
    let high = with_constant(graph, ShiftLeft, high, 32);
    graph.or(low, high)
}

fn three_fry(graph: &mut Graph, key: [Node; 2], counter: [Node; 2]) -> [Node; 2] {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let parity = graph.binary(Xor, key[0], key[1]);
    let schedule = [key[0], key[1], with_constant(graph, Xor, parity, 0x1BD1_1BDA)];
    let [mut x, mut y] = [0, 1].map(|k| graph.add(counter[k], key[k]));
    for group in 1..=5 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            x = graph.add(x, y);
            let left = with_constant(graph, ShiftLeft, y, rotation);
            let right = with_constant(graph, ShiftRightLogical, y, 32 - rotation);
            let rotated = graph.or(left, right);
            y = graph.binary(Xor, x, rotated);
        }
        let injected = with_constant(graph, BinaryOp::Add, schedule[(group + 1) % 3], group as u32);
        (x, y) = (graph.add(x, schedule[group % 3]), graph.add(y, injected));
    }
    [x, y]
}

fn philox(graph: &mut Graph, mut key: [Node; 2], mut words: [Node; 4]) -> [Node; 4] {
    const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
    const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
    for _ in 0..10 {
        let products = [0, 1].map(|k| {
            let factor = graph.convert(words[2 * k], U64);
            let product = with_constant(graph, BinaryOp::Mul, factor, MULTIPLIERS[k]);
            halves(graph, product)
        });
        let mixed = [0, 1].map(|k| {
            let keyed = graph.binary(Xor, words[2 * k + 1], key[k]);
            graph.binary(Xor, products[1 - k][1], keyed)
        });
        words = [mixed[0], products[1][0], mixed[1], products[0][0]];
        key = [0, 1].map(|k| with_constant(graph, BinaryOp::Add, key[k], KEY_STEPS[k]));
    }
    words
}

/// What `stablehlo.rng` draws from, given its two parameters.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Distribution {
    /// From the first up to the second.
    Uniform,
    /// With the first as its mean and the second as its standard deviation.
    Normal,
}

/// Tells one run of an `rng` op from every other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stream {
    /// The number of the op.
    pub op: u32,
    /// A `u64` from [`next_turn`].
    pub turn: Value,
}

/// The turn after `turn`, or with `nested` the first of a loop inside it.
pub(crate) fn next_turn(emitter: &mut Emitter, turn: Value, nested: bool) -> Value {
    emitter.define_one(&[], |sketch, _| {
        let turn = sketch.read(turn, &[]);
        let next = with_constant(sketch, BinaryOp::Add, turn, 1);
        if nested { with_constant(sketch, BinaryOp::Mul, next, 0x9E37_79B9) } else { next }
    })
}

/// Random numbers, which `stream` and their positions alone decide.
pub(crate) fn sample(
    emitter: &mut Emitter,
    distribution: Distribution,
    parameters: [Value; 2],
    stream: Stream,
    shape: &[usize],
) -> Value {
    emitter.define_one(shape, |sketch, at| {
        let position = sketch.linearize(at, shape);
        let position = sketch.convert(position, U64);
        let counter = halves(sketch, position);
        let turn = sketch.read(stream.turn, &[]);
        let [low, high] = halves(sketch, turn);
        let bits = [0, 1].map(|draw| {
            let key =
                [low, with_constant(sketch, Xor, high, (2 * stream.op + draw).reverse_bits())];
            let words = three_fry(sketch, key, counter);
            whole(sketch, words)
        });
        let [a, b] = parameters.map(|parameter| sketch.read(parameter, &[]));
        match distribution {
            Distribution::Normal => normal(sketch, a, b, bits),
            Distribution::Uniform => uniform(sketch, a, b, bits[0]),
        }
    })
}

/// An `f64` from 0 up to 1.
fn fraction(graph: &mut Graph, bits: Node) -> Node {
    let mantissa = with_constant(graph, ShiftRightLogical, bits, 11);
    let (mantissa, unit) = (graph.convert(mantissa, F64), graph.float(F64, f64::EPSILON / 2.0));
    graph.mul(mantissa, unit)
}

fn uniform(graph: &mut Graph, least: Node, limit: Node, bits: Node) -> Node {
    let ty = graph.ty(least);
    let [start, end] =
        [least, limit].map(|x| graph.convert(x, if ty.is_float() { F64 } else { U64 }));
    let width = graph.sub(end, start);
    let distance = if ty.is_float() {
        let share = fraction(graph, bits);
        graph.mul(width, share)
    } else {
        graph.binary(BinaryOp::Rem, bits, width)
    };
    let value = graph.add(start, distance);
    let value = graph.convert(value, ty);
    // Rounding to the type may reach the limit, which is not in the range.
    let inside = graph.compare(Comparison::Lt, value, limit);
    graph.select(inside, value, least)
}

/// The Box-Muller transform.
fn normal(graph: &mut Graph, mean: Node, deviation: Node, bits: [Node; 2]) -> Node {
    let [u, v] = bits.map(|bits| fraction(graph, bits));
    let [one, minus_two, turn] = [1.0, -2.0, std::f64::consts::TAU].map(|x| graph.float(F64, x));
    let (positive, angle) = (graph.sub(one, u), graph.mul(v, turn));
    let logarithm = graph.unary(UnaryOp::Log, positive);
    let square = graph.mul(logarithm, minus_two);
    let (radius, cosine) = (graph.unary(UnaryOp::Sqrt, square), graph.unary(UnaryOp::Cos, angle));
    let standard = graph.mul(radius, cosine);
    let standard = graph.convert(standard, graph.ty(mean));
    let scaled = graph.mul(deviation, standard);
    graph.add(mean, scaled)
}
