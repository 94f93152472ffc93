// RUN: kernels-opt %s --lower-to-stablehlo | runnel check -
// RUN: kernels-opt %s --lower-to-stablehlo | runnel check - --backend interpreter

func.func @main() {
  %x = stablehlo.constant dense<[[0.0, 0.0], [1.0, 2.0]]> : tensor<2x2xf64>
  %y = stablehlo.constant dense<[[1.0, 2.0]]> : tensor<1x2xf64>
  %squares = kernels.sqdist %x, %y : (tensor<2x2xf64>, tensor<1x2xf64>) -> tensor<2x1xf64>
  check.expect_eq_const %squares, dense<[[5.0], [0.0]]> : tensor<2x1xf64>
  // r is 1, so the first value is 7 / (3 e).
  %k = kernels.matern %squares, length = 5.0 : tensor<2x1xf64>
  check.expect_almost_eq_const %k, dense<[[0.858385], [1.0]]> : tensor<2x1xf64>
  return
}
