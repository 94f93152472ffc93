// RUN: runnel check %s

// The bounds of docs/accuracy.md hold after the scheduler has chosen its roundings. These formulas
// take the exponential of a large product, which must not be rounded once more.
func.func @erfc() {
  %x = stablehlo.constant dense<[3.5, 5.25, 7.089583, 8.99147]> : tensor<4xf32>
  %y = chlo.erfc %x : tensor<4xf32> -> tensor<4xf32>
  %exact = stablehlo.constant dense<[7.430984e-07, 1.1310313e-13, 1.16949016e-23, 4.827731e-37]> : tensor<4xf32>
  check.expect_close %y, %exact, max_ulp_difference = 5 : tensor<4xf32>, tensor<4xf32>
  return
}

func.func @complex_tanh() {
  %z = stablehlo.constant dense<(300.25, 1.0)> : tensor<complex<f64>>
  %w = stablehlo.tanh %z : tensor<complex<f64>>
  %y = stablehlo.imag %w : (tensor<complex<f64>>) -> tensor<f64>
  %exact = stablehlo.constant dense<2.9234762825508673e-261> : tensor<f64>
  check.expect_close %y, %exact, max_ulp_difference = 4 : tensor<f64>, tensor<f64>
  return
}
