!points = tensor<2x3xf32>
!pairs = tensor<2x2xf32>

func.func @main(%x: !points) -> tensor<f32> {
  %squares = kernels.sqdist %x, %x : (!points, !points) -> !pairs
  %k = kernels.matern %squares, length = 0.5 : !pairs
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%k init: %zero) applies stablehlo.add across dimensions = [0, 1]
    : (!pairs, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}
