//! Operations that must give the reference semantics bit for bit.

use runnel_ein::{Graph, Node};
use runnel_tensor::ElementType::{self, F32, F64, I8, I32, I64, U8, U64};
use runnel_tensor::{BinaryOp, Comparison, Scalar, UnaryOp};

use crate::formula::{Formula, TARGETS};
use crate::measure::{argument_pairs, arguments, random_values, special_values};

fn assert_matches<const N: usize>(
    name: &str,
    arguments: &[[Scalar; N]],
    build: impl Fn(&mut Graph, [Node; 4]) -> Node,
    reference: impl Fn([Scalar; N]) -> Scalar,
) {
    let formula = Formula::new(arguments[0][0].ty(), TARGETS[3], |graph, x| vec![build(graph, x)]);
    for &operands in arguments {
        let (actual, expected) = (formula.call(&operands)[0], reference(operands));
        let both_nan = actual.ty() == expected.ty() && actual.is_nan() && expected.is_nan();
        assert!(
            actual == expected || both_nan,
            "{name}{operands:?} is {actual:?}, not {expected:?}"
        );
    }
}

fn assert_unary(op: UnaryOp, arguments: &[[Scalar; 1]]) {
    assert_matches(
        op.name(),
        arguments,
        |graph, x| graph.unary(op, x[0]),
        |[x]| op.apply(x).unwrap(),
    );
}

fn assert_binary(op: BinaryOp, pairs: &[[Scalar; 2]]) {
    assert_matches(
        op.name(),
        pairs,
        |graph, x| graph.binary(op, x[0], x[1]),
        |[x, y]| op.apply(x, y).unwrap(),
    );
}

fn assert_converts(values: &[[Scalar; 1]], ty: ElementType) {
    assert_matches("convert", values, |graph, x| graph.convert(x[0], ty), |[x]| x.convert(ty));
}

fn narrow_types() -> impl Iterator<Item = ElementType> {
    let is_narrow = |ty: &ElementType| ty.bits() < if ty.is_float() { 32 } else { 8 };
    ElementType::ALL.iter().copied().filter(is_narrow)
}

/// Every value of a type of up to 8 bits, and a spread of those of a wider one.
fn patterns(ty: ElementType) -> Vec<[Scalar; 1]> {
    let step = if ty.bits() > 8 { 97 } else { 1 };
    let mut values: Vec<_> =
        (0..1 << ty.bits()).step_by(step).map(|bits| Scalar::from_bits(ty, bits)).collect();
    if ty.is_float() {
        values.extend(special_values(ty));
    }
    values.into_iter().map(|value| [value]).collect()
}

fn pattern_pairs(ty: ElementType) -> Vec<[Scalar; 2]> {
    let values = patterns(ty);
    let count = values.len() * values.len();
    (0..count)
        .step_by((count / 256) | 1)
        .map(|i| [values[i / values.len()][0], values[i % values.len()][0]])
        .collect()
}

#[test]
fn rounding_scaling_and_remainders_are_exact() {
    for ty in [F32, F64] {
        let mut values = arguments(ty);
        values.push([Scalar::from_bits(ty, Scalar::from_f64(ty, 0.5).bits() - 1)]);
        for op in [UnaryOp::Sign, UnaryOp::RoundAway, UnaryOp::Fraction] {
            assert_unary(op, &values);
        }
        assert_binary(BinaryOp::Rem, &argument_pairs(ty));
        assert_binary(BinaryOp::Ldexp, &argument_pairs(ty));
    }
}

#[test]
fn integer_powers_wrap() {
    for ty in [I8, U8, I32, I64, U64] {
        let numbers = [0, 1, -1, 2, -2, 3, -7, 31, 63, 64, 65, 127, 1_000_003, i64::MAX.into()];
        let pairs = numbers.map(|x| numbers.map(|y| [x, y].map(|n| Scalar::from_int(ty, n))));
        assert_binary(BinaryOp::Pow, pairs.as_flattened());
    }
}

#[test]
fn narrow_values_convert_to_every_real_type() {
    for from in narrow_types() {
        for &to in ElementType::ALL.iter().filter(|ty| !ty.is_complex()) {
            assert_converts(&patterns(from), to);
        }
    }
}

#[test]
fn wide_values_round_once() {
    for to in narrow_types() {
        for from in [F32, F64, I32, I64, U64] {
            let mut values: Vec<_> = random_values(F64, 4)
                .into_iter()
                .chain(special_values(F64))
                .map(|x| [x.convert(from)])
                .collect();
            // The ties between neighbours, and the numbers just beside them.
            for [value] in patterns(to) {
                let below = Scalar::from_bits(to, value.bits().saturating_sub(1)).to_f64();
                for direction in [-0.5, 0.5] {
                    let tie = Scalar::from_f64(
                        from,
                        value.to_f64() + direction * (value.to_f64() - below),
                    )
                    .bits();
                    values.extend(
                        [tie.wrapping_sub(1), tie, tie + 1]
                            .map(|bits| [Scalar::from_bits(from, bits)]),
                    );
                }
            }
            assert_converts(&values, to);
        }
    }
}

#[test]
fn narrow_arithmetic_matches_the_reference() {
    for ty in narrow_types() {
        let pairs = pattern_pairs(ty);
        for &op in UnaryOp::ALL.iter().filter(|&&op| op.accepts(ty) && op != UnaryOp::RsqrtEstimate)
        {
            assert_unary(op, &patterns(ty));
        }
        // The angle of a quotient that is a tie rounds one way through f32 and the other through f64.
        for &op in BinaryOp::ALL.iter().filter(|&&op| op.accepts(ty) && op != BinaryOp::Atan2) {
            assert_binary(op, &pairs);
        }
        for &op in Comparison::ALL {
            assert_matches(
                op.name(),
                &pairs,
                |graph, x| graph.compare(op, x[0], x[1]),
                |[x, y]| Scalar::from_bool(op.apply(x, y)),
            );
        }
    }
}
