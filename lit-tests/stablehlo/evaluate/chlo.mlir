// RUN: runnel check --backend interpreter %s
// RUN: runnel check --backend cpu %s

// The functions of CHLO.

func.func @acos() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.acos %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<1.0471976> : tensor<f32>
  return
}

func.func @acosh() {
  %x = stablehlo.constant dense<2.0> : tensor<f32>
  %r = chlo.acosh %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<1.3169579> : tensor<f32>
  return
}

func.func @asin() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.asin %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.5235988> : tensor<f32>
  return
}

func.func @asinh() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.asinh %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.4812118> : tensor<f32>
  return
}

func.func @atan() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.atan %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.4636476> : tensor<f32>
  return
}

func.func @atanh() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.atanh %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.5493061> : tensor<f32>
  return
}

func.func @bessel_i1e() {
  %x = stablehlo.constant dense<1.0> : tensor<f32>
  %r = chlo.bessel_i1e %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.2079104> : tensor<f32>
  return
}

func.func @cosh() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.cosh %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<1.127626> : tensor<f32>
  return
}

func.func @digamma() {
  %x = stablehlo.constant dense<1.0> : tensor<f32>
  %r = chlo.digamma %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<-0.5772157> : tensor<f32>
  return
}

func.func @erf() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.erf %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.5204999> : tensor<f32>
  return
}

func.func @erf_inv() {
  %x = stablehlo.constant dense<0.5204999> : tensor<f32>
  %r = chlo.erf_inv %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.5> : tensor<f32>
  return
}

func.func @erfc() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.erfc %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.4795001> : tensor<f32>
  return
}

func.func @lgamma() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.lgamma %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.5723649> : tensor<f32>
  return
}

func.func @sinh() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.sinh %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.5210953> : tensor<f32>
  return
}

func.func @square() {
  %x = stablehlo.constant dense<-3.0> : tensor<f32>
  %r = chlo.square %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<9.0> : tensor<f32>
  return
}

func.func @tan() {
  %x = stablehlo.constant dense<0.5> : tensor<f32>
  %r = chlo.tan %x : tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<0.5463025> : tensor<f32>
  return
}

func.func @conj() {
  %z = stablehlo.constant dense<(3.0, -4.0)> : tensor<complex<f32>>
  %r = chlo.conj %z : tensor<complex<f32>> -> tensor<complex<f32>>
  check.expect_eq_const %r, dense<(3.0, 4.0)> : tensor<complex<f32>>
  return
}

func.func @mulhi() {
  %x = stablehlo.constant dense<200> : tensor<ui8>
  %y = stablehlo.constant dense<200> : tensor<ui8>
  %r = chlo.mulhi %x, %y : tensor<ui8>, tensor<ui8> -> tensor<ui8>
  check.expect_eq_const %r, dense<156> : tensor<ui8>
  return
}

func.func @next_after() {
  %x = stablehlo.constant dense<1.0> : tensor<f32>
  %y = stablehlo.constant dense<0.0> : tensor<f32>
  %r = chlo.next_after %x, %y : tensor<f32>, tensor<f32> -> tensor<f32>
  check.expect_eq_const %r, dense<0x3F7FFFFF> : tensor<f32>
  return
}

func.func @polygamma() {
  %x = stablehlo.constant dense<1.0> : tensor<f32>
  %y = stablehlo.constant dense<1.0> : tensor<f32>
  %r = chlo.polygamma %x, %y : tensor<f32>, tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<1.6449341> : tensor<f32>
  return
}

func.func @zeta() {
  %x = stablehlo.constant dense<4.0> : tensor<f32>
  %y = stablehlo.constant dense<1.0> : tensor<f32>
  %r = chlo.zeta %x, %y : tensor<f32>, tensor<f32> -> tensor<f32>
  check.expect_almost_eq_const %r, dense<1.0823232> : tensor<f32>
  return
}

func.func @top_k() {
  %x = stablehlo.constant dense<[1.0, 5.0, 3.0, 5.0]> : tensor<4xf32>
  %r:2 = chlo.top_k(%x, k = 3) : tensor<4xf32> -> (tensor<3xf32>, tensor<3xi32>)
  check.expect_eq_const %r#0, dense<[5.0, 5.0, 3.0]> : tensor<3xf32>
  check.expect_eq_const %r#1, dense<[1, 3, 2]> : tensor<3xi32>
  return
}

func.func @top_k_as_a_custom_call() {
  %x = stablehlo.constant dense<[1.0, 4.0, 2.0, 4.0]> : tensor<4xf32>
  %r:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 3 : i64}}
    : (tensor<4xf32>) -> (tensor<3xf32>, tensor<3xi32>)
  check.expect_eq_const %r#0, dense<[4.0, 4.0, 2.0]> : tensor<3xf32>
  check.expect_eq_const %r#1, dense<[1, 3, 2]> : tensor<3xi32>
  return
}
