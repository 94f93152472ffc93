// The sum of the squared distances between 2,000 points and 3,000 others.
func.func @main(%x: tensor<2000x3xf32>, %y: tensor<3000x3xf32>) -> tensor<f32> {
  %d = stablehlo.custom_call @sqdist(%x, %y) : (tensor<2000x3xf32>, tensor<3000x3xf32>) -> tensor<2000x3000xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%d init: %zero) applies stablehlo.add across dimensions = [0, 1]
    : (tensor<2000x3000xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}
