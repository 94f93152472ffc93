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
