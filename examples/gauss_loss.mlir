// The squared error of a Gaussian kernel regression: sum((exp(-sqdist(x, y)) @ v - t) ** 2).

!points = tensor<100000x3xf32>
!vector = tensor<100000xf32>
!gaps = tensor<100000x100000x3xf32>
!matrix = tensor<100000x100000xf32>

func.func @main(%x: !points, %y: !points, %v: !vector, %t: !vector) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %rows = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (!points) -> !gaps
  %columns = stablehlo.broadcast_in_dim %y, dims = [1, 2] : (!points) -> !gaps
  %gaps = stablehlo.subtract %rows, %columns : !gaps
  %squares = stablehlo.multiply %gaps, %gaps : !gaps
  %sqdist = stablehlo.reduce(%squares init: %zero) applies stablehlo.add across dimensions = [2]
    : (!gaps, tensor<f32>) -> !matrix
  %negated = stablehlo.negate %sqdist : !matrix
  %kernel = stablehlo.exponential %negated : !matrix
  %fit = stablehlo.dot %kernel, %v : (!matrix, !vector) -> !vector
  %error = stablehlo.subtract %fit, %t : !vector
  %loss = stablehlo.dot %error, %error : (!vector, !vector) -> tensor<f32>
  return %loss : tensor<f32>
}
