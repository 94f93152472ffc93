//! Kernels on inputs that their fast paths could get wrong: ties, extreme bits and equal terms.

use runnel::BackendKind;
use runnel::tensor::{ElementType, Scalar, Tensor, TensorType};
use runnel_test::{guarded_client, module, options, tensor};

/// The results from the interpreter, and then from the code for each of two processors.
fn run(text: &str, inputs: &[Tensor]) -> [Vec<Tensor>; 3] {
    let client = guarded_client(1);
    let inputs: Vec<_> = inputs.iter().map(|input| client.put(input.clone())).collect();
    [None, Some("native"), Some("x86-64-v3")].map(|target| {
        let options = options(|options| match target {
            Some(target) => options.target_cpu = Some(target.into()),
            None => options.backend = BackendKind::Interpreter,
        });
        let results = client.compile(&module(text), &options).unwrap().run(&inputs).unwrap();
        results.iter().map(|result| result.to_tensor().unwrap()).collect()
    })
}

fn assert_top_k_is_exact(element: ElementType, [rows, length]: [usize; 2], k: usize) {
    // The least and greatest of each order, which for floats are zeros and NaNs, and two more.
    let sign = 1u128 << (element.bits() - 1);
    let patterns = [2 * sign - 1, sign, 0, sign - 1, sign / 2, sign + sign / 2];
    let ty = TensorType::new(element, [rows, length]);
    let input = Tensor::from_fn(ty.clone(), |position| {
        // Most rows have so few others that their commonest value must be among the results.
        let (mixed, rarity) = (position.wrapping_mul(0x9E37_79B9) >> 9, length / 4 + 1);
        let at = if mixed % rarity == 0 { mixed / rarity } else { position / length };
        Scalar::from_bits(element, patterns[at % patterns.len()])
    });
    let [values, positions] = [element, ElementType::I32].map(|it| TensorType::new(it, [rows, k]));
    let text = format!(
        "func.func @main(%x: {ty}) -> ({values}, {positions}) {{
          %values, %positions = chlo.top_k(%x, k = {k}) : {ty} -> ({values}, {positions})
          return %values, %positions : {values}, {positions}
        }}"
    );
    let [expected, compiled @ ..] = run(&text, &[input]);
    for (found, expected) in compiled.iter().flat_map(|found| found.iter().zip(&expected)) {
        assert_eq!(found.bytes(), expected.bytes(), "{ty}");
    }
}

#[test]
fn top_k_keeps_the_first_of_equal_values_in_every_type() {
    use ElementType::*;
    for (element, rows) in
        [(F32, 300), (F32, 1), (F64, 70), (F16, 70), (F8E5M2, 9), (I64, 70), (I4, 9), (U8, 70)]
    {
        assert_top_k_is_exact(element, [rows, 90], 7);
    }
}

#[test]
fn top_k_of_rows_as_long_as_a_vector() {
    for (element, length) in [(ElementType::I4, 8), (ElementType::F32, 16), (ElementType::F64, 4)] {
        assert_top_k_is_exact(element, [2000, length], 1);
    }
}

/// One running total of 500 such terms is off by seven times what is allowed here.
#[test]
fn a_sum_of_equal_terms_keeps_its_digits() {
    for (terms, columns) in [(182, 64), (500, 64), (1206, 3), (70_000, 8)] {
        let ty = TensorType::new(ElementType::F32, [terms, columns]);
        let text = format!(
            "func.func @main(%x: {ty}) -> tensor<{columns}xf32> {{
              %zero = stablehlo.constant dense<0.0> : tensor<f32>
              %sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
                : ({ty}, tensor<f32>) -> tensor<{columns}xf32>
              return %sums : tensor<{columns}xf32>
            }}"
        );
        let input = tensor(&ty, |position| 1.0 + (position % columns) as f64 / 61.0);
        let [_, compiled @ ..] = run(&text, std::slice::from_ref(&input));
        for (column, sum) in compiled.iter().flat_map(|found| found[0].elements().enumerate()) {
            let exact = terms as f64 * input.get(column).to_f64();
            assert!((sum.to_f64() / exact - 1.0).abs() < 1e-6, "{sum}, not {exact}, for {ty}");
        }
    }
}

#[test]
fn an_exponential_takes_any_shared_factor_or_divisor() {
    let scales = [0.7, -3.0, 0.0, -0.0, 1e-30, 1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let values = [0.0, 1.0, -2.5, 9.0, 1e-30, -1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let inputs = [
        tensor(&TensorType::new(ElementType::F32, [9, 36]), |position| values[position % 9]),
        tensor(&TensorType::new(ElementType::F32, [9]), |position| scales[position]),
    ];
    for op in ["divide %x, %each", "multiply %x, %each", "multiply %each, %x"] {
        let text = format!(
            "func.func @main(%x: tensor<9x36xf32>, %scale: tensor<9xf32>) -> tensor<9x36xf32> {{
              %each = stablehlo.broadcast_in_dim %scale, dims = [0] : (tensor<9xf32>) -> tensor<9x36xf32>
              %scaled = stablehlo.{op} : tensor<9x36xf32>
              %negated = stablehlo.negate %scaled : tensor<9x36xf32>
              %result = stablehlo.exponential %negated : tensor<9x36xf32>
              return %result : tensor<9x36xf32>
            }}"
        );
        let [expected, compiled @ ..] = run(&text, &inputs);
        for (x, y) in compiled.iter().flat_map(|it| it[0].elements().zip(expected[0].elements())) {
            let (x, y) = (x.to_f64(), y.to_f64());
            let is_close = (x / y - 1.0).abs() < 4e-6;
            assert!(x == y || is_close || (x.is_nan() && y.is_nan()), "{x}, not {y}, for {op}");
        }
    }
}
