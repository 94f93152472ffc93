//! Each reducer, over a matrix that is never stored.

use runnel::StableHlo::{self, Add, And, Maximum, Minimum, Multiply, Negate, Or, Select};
use runnel::ir::Value;
use runnel::tensor::{ElementType, Scalar, Tensor, TensorType};
use runnel::{Builder, Chlo};
use runnel_test::tensor;

use super::harness::{COLUMNS, Case, LIMIT, ROWS, samples};
use super::notation::{
    Built, differences, distances, element_of, filled, positions, reduce, shifted_exponentials,
    with_axes_last, with_number,
};

/// Checks `reducer`, which gets the two inputs, along each axis and along both.
fn assert_reduces(
    name: &str,
    inputs: [Tensor; 2],
    reducer: impl Fn(&mut Builder, Value, Value, &[usize]) -> Built<Vec<Value>>,
) {
    for axes in [&[0][..], &[1], &[0, 1]] {
        let name = format!("{name} along {axes:?}");
        Case::new(&name, &inputs, |b, x| reducer(b, x[0], x[1], axes)).assert_streams_under(LIMIT);
    }
}

fn points() -> [Tensor; 2] {
    [samples(&[ROWS], 1), samples(&[COLUMNS], 2)]
}

/// Points for which a few differences are NaN, two or more in a line, and others are infinite.
fn points_with_infinities() -> [Tensor; 2] {
    let [mut x, mut y] = points();
    let infinity = Scalar::from_f64(ElementType::F32, f64::INFINITY);
    [37, 38, ROWS - 1].into_iter().for_each(|row| x.set(row, infinity));
    [19, 130, COLUMNS - 1].into_iter().for_each(|column| y.set(column, infinity));
    [x, y]
}

#[test]
fn sum() {
    assert_reduces("sum", points(), |b, x, y, axes| {
        let distances = distances(b, x, y)?;
        let roots = b.apply(StableHlo::Sqrt, &[distances])?;
        // The initial value counts once, however the sum is split.
        let initial = Scalar::from_f64(b.tensor_type(x)?.element, 100.0);
        Ok(vec![b.reduce(Add, roots, initial, axes)?])
    });
}

#[test]
fn product() {
    assert_reduces("product", points(), |b, x, y, axes| {
        let differences = differences(b, x, y)?;
        let small = with_number(b, Multiply, differences, 1.0 / 4096.0)?;
        let factors = with_number(b, Add, small, 1.0)?;
        Ok(vec![reduce(b, Multiply, factors, axes)?])
    });
}

#[test]
fn minimum_and_maximum() {
    for (name, inputs) in [("extremes", points()), ("extremes of NaNs", points_with_infinities())] {
        assert_reduces(name, inputs, |b, x, y, axes| {
            let distances = distances(b, x, y)?;
            Ok(vec![reduce(b, Minimum, distances, axes)?, reduce(b, Maximum, distances, axes)?])
        });
    }
}

/// The extreme along the last axis and its position. The first NaN wins, or else the first tie.
fn extreme(b: &mut Builder, x: Value, direction: &str, worst: f64) -> Built<Vec<Value>> {
    let (float, index) = (element_of(b, x)?, TensorType::new(ElementType::I32, []));
    let initial = b.splat(Scalar::from_f64(float.element, worst), &[])?;
    let first = b.splat(Scalar::zero(ElementType::I32), &[])?;
    let body = b.region(&[float.clone(), index.clone(), float, index], |b, arguments| {
        let &[left, left_at, right, right_at] = arguments else { unreachable!() };
        let (is_better, is_nan) =
            (b.compare(direction, left, right)?, b.compare("NE", left, left)?);
        let wins = b.apply(Or, &[is_better, is_nan])?;
        let (is_tie, is_first) =
            (b.compare("EQ", left, right)?, b.compare("LT", left_at, right_at)?);
        let wins_tie = b.apply(And, &[is_tie, is_first])?;
        let keeps = b.apply(Or, &[wins, wins_tie])?;
        let value = b.apply(Select, &[wins, left, right])?;
        Ok(vec![value, b.apply(Select, &[keeps, left_at, right_at])?])
    })?;
    let axis = b.tensor_type(x)?.rank() - 1;
    let positions = positions(b, x, axis)?;
    let op = b.op(StableHlo::Reduce, &[x, positions, initial, first]);
    op.attribute("dimensions", &[axis][..]).region(body).finish()
}

#[test]
fn argmin_and_argmax() {
    for (name, inputs) in [("ties", points()), ("NaNs", points_with_infinities())] {
        assert_reduces(&format!("argmin and argmax with {name}"), inputs, |b, x, y, axes| {
            let distances = distances(b, x, y)?;
            let lines = with_axes_last(b, distances, axes)?;
            let least = extreme(b, lines, "LT", f64::INFINITY)?;
            Ok([least, extreme(b, lines, "GT", f64::NEG_INFINITY)?].concat())
        });
    }
}

fn nearest(b: &mut Builder, x: Value, y: Value, axes: &[usize], k: usize) -> Built<Vec<Value>> {
    let distances = distances(b, x, y)?;
    let closeness = b.apply(Negate, &[distances])?;
    let lines = with_axes_last(b, closeness, axes)?;
    b.op(Chlo::TopK, &[lines]).attribute("k", k).finish()
}

#[test]
fn top_k_in_registers() {
    assert_reduces("top 5", points(), |b, x, y, axes| nearest(b, x, y, axes, 5));
}

#[test]
fn top_k_in_slices() {
    for axis in [0, 1] {
        Case::new("top 50", &points(), |b, x| nearest(b, x[0], x[1], &[axis], 50))
            .assert_streams_under(LIMIT);
    }
}

fn log_sum_exp(b: &mut Builder, x: Value, y: Value, axes: &[usize]) -> Built<Vec<Value>> {
    let distances = distances(b, x, y)?;
    let roots = b.apply(StableHlo::Sqrt, &[distances])?;
    let scores = with_number(b, Multiply, roots, -60.0)?;
    let [exponentials, shift] = shifted_exponentials(b, scores, axes)?;
    let total = reduce(b, Add, exponentials, axes)?;
    let logarithm = b.apply(StableHlo::Log, &[total])?;
    Ok(vec![b.apply(Add, &[logarithm, shift])?])
}

#[test]
fn log_sum_exp_with_lines_of_minus_infinity() {
    let [mut x, mut y] = points();
    let infinity = |sign: f64| Scalar::from_f64(ElementType::F32, sign * f64::INFINITY);
    [0, 100].into_iter().for_each(|row| x.set(row, infinity(1.0)));
    [0, 1, COLUMNS - 1].into_iter().for_each(|column| y.set(column, infinity(-1.0)));
    assert_reduces("log-sum-exp with infinities", [x, y], log_sum_exp);
}

/// Some lines rise at every step and others fall, and far from the diagonal `exp` alone is zero.
#[test]
fn log_sum_exp_of_sorted_scores() {
    let ramp = |length: usize, start: f64, step: f64| {
        tensor(&TensorType::new(ElementType::F32, [length]), |at| start + step * at as f64)
    };
    let inputs = [ramp(ROWS, -13.0, 0.125), ramp(COLUMNS, -4.0, 1.0 / 32.0)];
    assert_reduces("log-sum-exp of sorted scores", inputs, log_sum_exp);
}

/// A score of minus infinity has no weight, and a line of them gives NaN.
#[test]
fn a_mean_with_softmax_weights() {
    let [mut x, mut y] = points();
    let infinity = Scalar::from_f64(ElementType::F32, f64::INFINITY);
    x.set(100, infinity);
    [0, 1, COLUMNS - 1].into_iter().for_each(|column| y.set(column, infinity));
    let case = Case::new("weighted mean", &[x, y, samples(&[COLUMNS], 3)], |b, x| {
        let distances = distances(b, x[0], x[1])?;
        let roots = b.apply(StableHlo::Sqrt, &[distances])?;
        let scores = with_number(b, Multiply, roots, -60.0)?;
        let [exponentials, _] = shifted_exponentials(b, scores, &[1])?;
        let total = reduce(b, Add, exponentials, &[1])?;
        let weighted = b.dot(exponentials, x[2])?;
        Ok(vec![b.apply(StableHlo::Divide, &[weighted, total])?])
    });
    case.assert_streams_under(LIMIT);
}

/// The last element that is not zero: associative, but not commutative.
#[test]
fn a_region_of_the_users_own() {
    assert_reduces("last nonzero", points(), |b, x, y, axes| {
        let distances = distances(b, x, y)?;
        let excess = with_number(b, StableHlo::Subtract, distances, 2.5)?;
        let sparse = with_number(b, Maximum, excess, 0.0)?;
        let scalar = element_of(b, x)?;
        let initial = b.splat(Scalar::zero(scalar.element), &[])?;
        let body = b.region(&[scalar.clone(), scalar], |b, pair| {
            let zero = filled(b, pair[1], 0.0)?;
            let is_empty = b.compare("EQ", pair[1], zero)?;
            Ok(vec![b.apply(Select, &[is_empty, pair[0], pair[1]])?])
        })?;
        let op = b.op(StableHlo::Reduce, &[sparse, initial]);
        op.attribute("dimensions", axes).region(body).finish()
    });
}
