//! Loops that have been written out, turn by turn.

use std::collections::BTreeSet;

use runnel::StableHlo::{Add, Cosine, Multiply, Sine, Slice, Tanh};
use runnel::ir::Value;
use runnel::tensor::{ElementType, TensorType};
use runnel::{Builder, Client, Module, Options};
use runnel_test::tensor;

use super::harness::{Case, TARGETS, samples};
use super::notation::{Built, distances, with_number};

/// A recurrence in which each turn has its own gain, and its own row of the inputs.
fn recurrence(b: &mut Builder, x: &[Value]) -> Built<Vec<Value>> {
    let (mut state, weights, rows) = (x[0], x[1], x[2]);
    let shape = b.tensor_type(rows)?.shape;
    for turn in 0..shape[0] {
        let row = b.op(Slice, &[rows]).attribute("start_indices", vec![turn, 0]);
        let row = row.attribute("limit_indices", vec![turn + 1, shape[1]]);
        let row = row.attribute("strides", vec![1i64, 1]).single()?;
        let row = b.reshape(row, &shape[1..])?;
        let mixed = b.dot(weights, state)?;
        let mixed = with_number(b, Multiply, mixed, 0.1 + turn as f64 / 1024.0)?;
        let sum = b.apply(Add, &[mixed, row])?;
        state = b.apply(Tanh, &[sum])?;
    }
    Ok(vec![state])
}

#[test]
fn turns_that_differ_in_constants_and_rows_share_their_code() {
    let functions = |turns| {
        let shapes = [&[37][..], &[37, 37], &[turns, 37]];
        let types = shapes.map(|shape| TensorType::new(ElementType::F32, shape));
        let module = Module::build("recurrence", &types, recurrence).unwrap();
        let executable = Client::default().compile(&module, &Options::default()).unwrap();
        let kernels = &executable.program().unwrap().kernels;
        kernels.iter().map(|kernel| &kernel.symbol).collect::<BTreeSet<_>>().len()
    };
    assert_eq!(functions(40), functions(10));

    let inputs = [samples(&[37], 1), samples(&[37, 37], 2), samples(&[10, 37], 3)];
    let case = Case::new("recurrence", &inputs, recurrence);
    for target in TARGETS {
        case.assert_runs(target, 1 << 20);
    }
}

/// A fifth of the angles are large enough for the rare path, which so many functions share.
#[test]
fn many_sines_of_huge_angles_in_one_kernel() {
    let ty = TensorType::new(ElementType::F32, [101]);
    let angles =
        tensor(&ty, |at| at as f64 * if at % 5 == 0 { 2f64.powi(at as i32) } else { 0.125 });
    let case = Case::new("harmonics", &[angles], |b, x| {
        let mut sum = b.apply(Sine, &[x[0]])?;
        for octave in 1..20 {
            let angle = with_number(b, Multiply, x[0], 0.5f64.powi(octave))?;
            let wave = b.apply(if octave % 3 == 0 { Cosine } else { Sine }, &[angle])?;
            sum = b.apply(Add, &[sum, wave])?;
        }
        Ok(vec![sum])
    });
    for target in TARGETS {
        case.assert_runs(target, 0);
    }
}

#[test]
fn a_product_through_a_long_chain_of_views() {
    let inputs = [samples(&[6, 35], 1), samples(&[35, 9], 2), samples(&[9], 3)];
    let case = Case::new("shuffles", &inputs, |b, x| {
        let mut shuffled = x[0];
        for _ in 0..100 {
            let transposed = b.transpose(shuffled, &[1, 0])?;
            shuffled = b.reshape(transposed, &[6, 35])?;
        }
        let product = b.dot(shuffled, x[1])?;
        Ok(vec![b.dot(product, x[2])?])
    });
    case.assert_runs("native", 1 << 20);
}

/// The scheduler has only a part of so long a program in view at once.
#[test]
fn a_large_value_is_streamed_through_hundreds_of_turns() {
    let inputs = [samples(&[67], 1), samples(&[67, 20], 2)];
    let case = Case::new("smoothing", &inputs, |b, x| {
        let transposed = b.transpose(x[1], &[1, 0])?;
        let (products, gaps) = (b.dot(x[1], transposed)?, distances(b, x[0], x[0])?);
        let sum = b.apply(Add, &[products, gaps])?;
        let kernel = b.apply(Tanh, &[sum])?;
        let mut state = x[0];
        for _ in 0..600 {
            let mixed = b.dot(kernel, state)?;
            let mixed = with_number(b, Multiply, mixed, 0.01)?;
            let sum = b.apply(Add, &[mixed, x[0]])?;
            state = b.apply(Tanh, &[sum])?;
        }
        Ok(vec![state])
    });
    case.assert_runs("native", 67 * 67 * 4 - 1);
}
