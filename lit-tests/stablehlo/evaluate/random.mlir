// RUN: runnel check --backend interpreter %s
// RUN: runnel check --backend cpu %s

// The bits are the published values of each generator for a key and a counter of zero.

func.func @three_fry() {
  %s = stablehlo.constant dense<0> : tensor<2xui64>
  %r:2 = stablehlo.rng_bit_generator %s, algorithm = THREE_FRY
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<2xui32>)
  check.expect_eq_const %r#0, dense<[0, 1]> : tensor<2xui64>
  check.expect_eq_const %r#1, dense<[0x6B200159, 0x99BA4EFE]> : tensor<2xui32>
  return
}

func.func @philox() {
  %s = stablehlo.constant dense<0> : tensor<3xui64>
  %r:2 = stablehlo.rng_bit_generator %s, algorithm = PHILOX
    : (tensor<3xui64>) -> (tensor<3xui64>, tensor<2xui32>)
  check.expect_eq_const %r#0, dense<[0, 1, 0]> : tensor<3xui64>
  check.expect_eq_const %r#1, dense<[0x6627E8D5, 0xE169C58D]> : tensor<2xui32>
  return
}

func.func @rng_stays_in_its_range() {
  %a = stablehlo.constant dense<4> : tensor<i32>
  %b = stablehlo.constant dense<5> : tensor<i32>
  %n = stablehlo.constant dense<[8]> : tensor<1xi64>
  %r = stablehlo.rng %a, %b, %n, distribution = UNIFORM
    : (tensor<i32>, tensor<i32>, tensor<1xi64>) -> tensor<8xi32>
  check.expect_eq_const %r, dense<4> : tensor<8xi32>
  return
}

func.func private @draw(%most: tensor<f64>) -> tensor<f64> {
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %shape = stablehlo.constant dense<> : tensor<0xi64>
  %r = stablehlo.rng %zero, %most, %shape, distribution = UNIFORM
    : (tensor<f64>, tensor<f64>, tensor<0xi64>) -> tensor<f64>
  return %r : tensor<f64>
}

func.func @rng_gives_other_numbers_each_time_it_runs() {
  %one = stablehlo.constant dense<1.0> : tensor<f64>
  %first = call @draw(%one) : (tensor<f64>) -> tensor<f64>
  %second = call @draw(%one) : (tensor<f64>) -> tensor<f64>
  %same = stablehlo.compare EQ, %first, %second : (tensor<f64>, tensor<f64>) -> tensor<i1>
  check.expect_eq_const %same, dense<false> : tensor<i1>
  return
}
