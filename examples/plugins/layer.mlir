// tanh(x @ w + b) * b - b
func.func @main(%x: tensor<256x512xf32>, %w: tensor<512x128xf32>, %b: tensor<256x128xf32>) -> tensor<256x128xf32> {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
    : (tensor<256x512xf32>, tensor<512x128xf32>) -> tensor<256x128xf32>
  %sum = stablehlo.add %product, %b : tensor<256x128xf32>
  %tanh = stablehlo.tanh %sum : tensor<256x128xf32>
  %scaled = stablehlo.multiply %tanh, %b : tensor<256x128xf32>
  %result = stablehlo.subtract %scaled, %b : tensor<256x128xf32>
  return %result : tensor<256x128xf32>
}
