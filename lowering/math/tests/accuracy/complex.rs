//! Complex functions: moderate arguments against the plain formulas, and the corners one by one.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_3, FRAC_PI_4, LN_2, PI};

use num_complex::Complex64;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel_ein::Graph;
use runnel_math::complex::{self, Complex};
use runnel_tensor::ElementType::{self, F32, F64};
use runnel_tensor::Scalar;

use crate::formula::{Formula, TARGETS};
use crate::measure::{Report, sample_count, ulps};

type Unary = fn(&mut Graph, Complex) -> Complex;
type Binary = fn(&mut Graph, Complex, Complex) -> Complex;
type PlainUnary = fn(Complex64) -> Complex64;
type PlainBinary = fn(Complex64, Complex64) -> Complex64;

fn formula(ty: ElementType, build: impl Fn(&mut Graph, Complex, Complex) -> Complex) -> Formula {
    Formula::new(ty, TARGETS[0], |graph, [a, b, c, d]| {
        <[_; 2]>::from(build(graph, (a, b), (c, d))).to_vec()
    })
}

/// The plain formulas in f64 have digits to spare for an f32. The error is relative to the modulus.
fn check(
    report: &mut Report,
    (name, bound): (&str, f64),
    build: impl Fn(&mut Graph, Complex, Complex) -> Complex,
    reference: impl Fn(Complex64, Complex64) -> Complex64,
) {
    let (formula, mut rng) = (formula(F32, build), ChaCha8Rng::seed_from_u64(5));
    let errors = (0..sample_count() / 4).map(|_| {
        let parts = [(); 4].map(|()| Scalar::from_f64(F32, rng.random_range(-4.0..4.0)));
        let number = |parts: &[Scalar]| Complex64::new(parts[0].to_f64(), parts[1].to_f64());
        let expected = reference(number(&parts), number(&parts[2..]));
        let error = (number(&formula.call(&parts)) - expected).norm() / expected.norm();
        (error / f64::from(f32::EPSILON), parts)
    });
    report.check(name, bound, errors);
}

#[test]
fn moderate_arguments_agree_with_the_plain_formulas() {
    let unary: [(&str, Unary, PlainUnary); 22] = [
        ("sign", complex::sign, |z| z / z.norm()),
        ("abs", |graph, z| (complex::abs(graph, z), z.1), |z| Complex64::new(z.norm(), z.im)),
        ("sqrt", complex::sqrt, Complex64::sqrt),
        ("rsqrt", complex::rsqrt, |z| z.sqrt().inv()),
        ("cbrt", complex::cbrt, Complex64::cbrt),
        ("exp", complex::exp, Complex64::exp),
        ("expm1", complex::expm1, |z| z.exp() - 1.0),
        ("log", complex::log, Complex64::ln),
        ("log1p", complex::log1p, |z| (z + 1.0).ln()),
        ("logistic", complex::logistic, |z| ((-z).exp() + 1.0).inv()),
        ("sin", complex::sin, Complex64::sin),
        ("cos", complex::cos, Complex64::cos),
        ("tan", complex::tan, Complex64::tan),
        ("sinh", complex::sinh, Complex64::sinh),
        ("cosh", complex::cosh, Complex64::cosh),
        ("tanh", complex::tanh, Complex64::tanh),
        ("asin", complex::asin, Complex64::asin),
        ("acos", complex::acos, Complex64::acos),
        ("atan", complex::atan, Complex64::atan),
        ("asinh", complex::asinh, Complex64::asinh),
        ("acosh", complex::acosh, Complex64::acosh),
        ("atanh", complex::atanh, Complex64::atanh),
    ];
    let binary: [(&str, Binary, PlainBinary); 5] = [
        ("square", |graph, z, _| complex::square(graph, z), |z, _| z * z),
        ("mul", complex::mul, |z, w| z * w),
        ("div", complex::div, |z, w| z / w),
        ("pow", complex::pow, Complex64::powc),
        ("atan2", complex::atan2, |y, x| {
            -Complex64::I * ((x + Complex64::I * y) / (x * x + y * y).sqrt()).ln()
        }),
    ];
    let mut report = Report::default();
    for (name, build, reference) in unary {
        check(&mut report, (name, 0.51), |graph, z, _| build(graph, z), |z, _| reference(z));
    }
    for (name, build, reference) in binary {
        check(&mut report, (name, 2.0), build, reference);
    }
    report.finish();
}

#[test]
fn corners_keep_each_part() {
    const INF: f64 = f64::INFINITY;
    const MAX: f64 = f64::MAX;
    let corners: &[(Unary, [f64; 2], [f64; 2])] = &[
        (complex::sqrt, [-4.0, 0.0], [0.0, 2.0]),
        (complex::sqrt, [-4.0, -0.0], [0.0, -2.0]),
        (complex::sqrt, [f64::NAN, INF], [INF, INF]),
        (complex::log, [-0.0, 0.0], [-INF, PI]),
        (complex::log, [MAX, MAX], [MAX.ln() + LN_2 / 2.0, FRAC_PI_4]),
        (complex::exp, [INF, -0.0], [INF, -0.0]),
        (complex::sin, [0.0, 1000.0], [0.0, INF]),
        (complex::tanh, [-INF, INF], [-1.0, 0.0]),
        (complex::acos, [-INF, INF], [3.0 * FRAC_PI_4, -INF]),
        (complex::atanh, [1.0, 0.0], [INF, 0.0]),
        (complex::atanh, [-1e200, -0.0], [-1e-200, -FRAC_PI_2]),
        (complex::sign, [MAX, -MAX], [0.5f64.sqrt(), -0.5f64.sqrt()]),
        (complex::sqrt, [1.5e+308, 1.5e+308], [1.345607733249115e+154, 5.5736897274590134e+153]),
        (complex::sqrt, [5e-324, -5e-324], [2.4421097261308304e-162, -1.0115549693666347e-162]),
        (complex::rsqrt, [-1e-310, 1e-310], [3.217971264527918e+154, -7.768869870150198e+154]),
        (complex::cbrt, [1.5e+308, 1.5e+308], [5.760752235919036e+102, 1.5435889094102904e+102]),
        (complex::log, [0.6, 0.8], [2.2204460492503132e-17, 0.9272952180016123]),
        (complex::log1p, [-1e-20, 1.5e-10], [1.2500000000000003e-21, 1.5e-10]),
        (complex::exp, [800.0, 1e-200], [INF, 2.7263745721125666e+147]),
        (complex::expm1, [1e-10, 1e-09], [9.9999999505e-11, 1.0000000001e-09]),
        (complex::logistic, [-700.0, 1.0], [5.327205971707415e-305, 8.296631731164852e-305]),
        (complex::cosh, [710.5, 1.0], [9.950300979231658e+307, 1.5496675607696623e+308]),
        (complex::tan, [1.0, 100.0], [2.516747101509427e-87, 1.0]),
        (complex::tanh, [1e-09, 1.5709], [0.09303941075408029, -9645.693844686548]),
        (complex::asin, [1.0, 1e-30], [1.5707963267948957, 1e-15]),
        (complex::asin, [-1e+300, 1e+200], [-FRAC_PI_2, 691.4686750787737]),
        (complex::acos, [0.5, 1e-200], [FRAC_PI_3, -1.1547005383792515e-200]),
        (complex::acosh, [-3.0, 1e-05], [1.7627471740457152, 3.1415891180558875]),
        (complex::asinh, [1e-200, 2.0], [1.3169578969248168, FRAC_PI_2]),
        (complex::atanh, [1.0, 1e-300], [345.73433753938684, FRAC_PI_4]),
        (complex::atan, [1e-08, 0.999], [5.002501250458641e-06, 3.8002011672251994]),
    ];
    for (case, &(build, z, expected)) in corners.iter().enumerate() {
        let actual = formula(F64, |graph, z, _| build(graph, z))
            .call(&z.map(|part| Scalar::from_f64(F64, part)));
        let close =
            actual.iter().zip(expected).all(|(&actual, expected)| ulps(actual, expected) <= 3.0);
        assert!(close, "case {case}: {z:?} gives {actual:?}, not {expected:?}");
    }
}

#[test]
fn zeros_and_infinities_survive_division_and_powers() {
    const INF: f64 = f64::INFINITY;
    let cases: [(Binary, [f64; 4], [f64; 2]); 6] = [
        (complex::div, [1.0, -2.0, 0.0, 0.0], [INF, -INF]),
        (complex::div, [1.0, 2.0, INF, INF], [0.0, 0.0]),
        (complex::div, [1e300, 1e300, 1e300, 1e300], [1.0, 0.0]),
        (complex::pow, [0.0, 0.0, 0.0, 0.0], [1.0, 0.0]),
        (complex::pow, [0.0, 0.0, 2.0, 1.0], [0.0, 0.0]),
        (complex::pow, [INF, 0.0, 2.0, 0.0], [INF, 0.0]),
    ];
    for (build, operands, expected) in cases {
        let actual = formula(F64, build).call(&operands.map(|part| Scalar::from_f64(F64, part)));
        assert_eq!([actual[0].to_f64(), actual[1].to_f64()], expected, "{operands:?}");
    }
}
