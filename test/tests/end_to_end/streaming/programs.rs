//! Large values with several users, in loops, and through ops that do not fuse.

use runnel::Builder;
use runnel::StableHlo::{self, Add, And, Divide, Multiply, Select, Subtract};
use runnel::ir::{Attribute, Value};
use runnel::tensor::{ElementType, Scalar, TensorType};

use super::harness::{COLUMNS, Case, LIMIT, ROWS, samples};
use super::notation::{
    Built, across, decay, differences, distances, element_of, filled, positions, reduce,
    shifted_exponentials, with_number,
};

/// Attention in which each query sees itself and the keys before it, up to `window` in all.
fn attention(b: &mut Builder, x: &[Value], window: Option<usize>) -> Built<Vec<Value>> {
    let keys = b.transpose(x[1], &[1, 0])?;
    let scores = b.dot(x[0], keys)?;
    let (row, column) = (positions(b, scores, 0)?, positions(b, scores, 1)?);
    let mut is_seen = b.compare("GE", row, column)?;
    if let Some(window) = window {
        let horizon = with_number(b, Subtract, row, window as f64)?;
        let is_recent = b.compare("GT", column, horizon)?;
        is_seen = b.apply(And, &[is_seen, is_recent])?;
    }
    let hidden = filled(b, scores, f64::NEG_INFINITY)?;
    let scores = b.apply(Select, &[is_seen, scores, hidden])?;
    let [exponentials, _] = shifted_exponentials(b, scores, &[1])?;
    let total = reduce(b, Add, exponentials, &[1])?;
    let weights = across(b, Divide, exponentials, total, &[1])?;
    Ok(vec![b.dot(weights, x[2])?])
}

#[test]
fn causal_attention() {
    let inputs = [1, 2, 3].map(|seed| samples(&[ROWS, 20], seed));
    Case::new("causal attention", &inputs, |b, x| attention(b, x, None))
        .assert_streams_under(LIMIT);
}

#[test]
fn windowed_attention() {
    let inputs = [1, 2, 3].map(|seed| samples(&[ROWS, 20], seed));
    Case::new("windowed attention", &inputs, |b, x| attention(b, x, Some(45)))
        .assert_streams_under(LIMIT);
}

/// The gradients of `|exp(-(x - y)²) @ v|² / 2`, whose second sweep needs all of its first.
#[test]
fn a_value_with_several_users() {
    let inputs = [samples(&[ROWS], 1), samples(&[COLUMNS], 2), samples(&[COLUMNS], 3)];
    let case = Case::new("gradients", &inputs, |b, x| {
        let gaps = differences(b, x[0], x[1])?;
        let squares = b.apply(Multiply, &[gaps, gaps])?;
        let kernel = decay(b, squares)?;
        let product = b.dot(kernel, x[2])?;
        let by_v = b.dot(product, kernel)?;
        let weighted = across(b, Multiply, kernel, product, &[1])?;
        let weighted = across(b, Multiply, weighted, x[2], &[0])?;
        let slopes = b.apply(Multiply, &[weighted, gaps])?;
        let by_scale = b.apply(Multiply, &[weighted, squares])?;
        let (by_x, by_y) = (reduce(b, Add, slopes, &[1])?, reduce(b, Add, slopes, &[0])?);
        Ok(vec![product, by_x, by_y, by_v, reduce(b, Add, by_scale, &[0, 1])?])
    });
    case.assert_streams_under(LIMIT);
}

/// Sinkhorn's scaling, with the matrix passed round the loop as JAX passes it.
#[test]
fn a_value_made_before_a_loop() {
    let inputs = [samples(&[ROWS], 1), samples(&[COLUMNS], 2)];
    let case = Case::new("scaling", &inputs, |b, x| {
        let distances = distances(b, x[0], x[1])?;
        let kernel = decay(b, distances)?;
        let initial =
            [b.splat(Scalar::zero(ElementType::I32), &[])?, kernel, filled(b, x[1], 1.0)?];
        let types: Vec<_> = initial.iter().map(|&x| b.tensor_type(x)).collect::<Built<_>>()?;
        let condition = b.region(&types, |b, state| {
            let turns = filled(b, state[0], 3.0)?;
            Ok(vec![b.compare("LT", state[0], turns)?])
        })?;
        let body = b.region(&types, |b, state| {
            let rows = b.dot(state[1], state[2])?;
            let rows = with_number(b, StableHlo::Power, rows, -1.0)?;
            let columns = b.dot(rows, state[1])?;
            let columns = with_number(b, StableHlo::Power, columns, -1.0)?;
            Ok(vec![with_number(b, Add, state[0], 1.0)?, state[1], columns])
        })?;
        let results = b.op(StableHlo::While, &initial).region(condition).region(body).finish()?;
        Ok(vec![results[2]])
    });
    case.assert_streams_under(LIMIT);
}

#[test]
fn the_sort_of_each_row_or_column() {
    for (axis, length) in [(0, ROWS), (1, COLUMNS)] {
        let inputs = [samples(&[ROWS], 1), samples(&[COLUMNS], 2), samples(&[length], 3)];
        let case = Case::new(&format!("sort along {axis}"), &inputs, |b, x| {
            let (distances, scalar) = (distances(b, x[0], x[1])?, element_of(b, x[0])?);
            let order = b.region(&[scalar.clone(), scalar], |b, pair| {
                Ok(vec![b.compare("LT", pair[0], pair[1])?])
            })?;
            let sort = b.op(StableHlo::Sort, &[distances]).attribute("dimension", axis);
            let sorted = sort.region(order).single()?;
            let weighted = across(b, Multiply, sorted, x[2], &[1 - axis])?;
            Ok(vec![reduce(b, Add, weighted, &[axis])?])
        });
        case.assert_streams_under(LIMIT);
    }
}

/// The row sums of the Cholesky factor of `exp(-|x - x|) + I`, for each vector of points.
pub fn factor_sums(b: &mut Builder, x: &[Value]) -> Built<Vec<Value>> {
    let last = b.tensor_type(x[0])?.rank();
    let distances = distances(b, x[0], x[0])?;
    let kernel = decay(b, distances)?;
    let (row, column) = (positions(b, kernel, last - 1)?, positions(b, kernel, last)?);
    let (is_diagonal, is_lower) = (b.compare("EQ", row, column)?, b.compare("GE", row, column)?);
    let raised = with_number(b, Add, kernel, 1.0)?;
    let matrix = b.apply(Select, &[is_diagonal, raised, kernel])?;
    let factor = b.op(StableHlo::Cholesky, &[matrix]).attribute("lower", true).single()?;
    let zero = filled(b, factor, 0.0)?;
    let lower = b.apply(Select, &[is_lower, factor, zero])?;
    Ok(vec![reduce(b, Add, lower, &[last])?])
}

#[test]
fn a_batch_of_factorisations() {
    Case::new("batched Cholesky", &[samples(&[ROWS, 17], 1)], factor_sums)
        .assert_streams_under(LIMIT);
}

#[test]
fn the_spectrum_of_each_row() {
    const LENGTH: usize = 300;
    let case = Case::new("spectra", &[samples(&[ROWS], 1), samples(&[LENGTH], 2)], |b, x| {
        let distances = distances(b, x[0], x[1])?;
        let complex = b.tensor_type(distances)?.element.complex().unwrap();
        let spectra = b
            .op(StableHlo::Fft, &[distances])
            .attribute("fft_type", Attribute::enum_case("stablehlo", "fft_type", "RFFT"))
            .attribute("fft_length", &[LENGTH][..])
            .result(TensorType::new(complex, [ROWS, LENGTH / 2 + 1]))
            .single()?;
        let sizes = b.apply(StableHlo::Abs, &[spectra])?;
        Ok(vec![reduce(b, Add, sizes, &[0])?, reduce(b, Add, sizes, &[1])?])
    });
    case.assert_streams_under(LIMIT);
}
