module @jit_gauss_matvec attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<100000x3xf32>, %arg1: tensor<100000x3xf32>, %arg2: tensor<100000xf32>) -> (tensor<100000xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [0, 2] : (tensor<100000x3xf32>) -> tensor<100000x1x3xf32>
    %1 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<100000x3xf32>) -> tensor<1x100000x3xf32>
    %2 = stablehlo.broadcast_in_dim %0, dims = [0, 1, 2] : (tensor<100000x1x3xf32>) -> tensor<100000x100000x3xf32>
    %3 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x100000x3xf32>) -> tensor<100000x100000x3xf32>
    %4 = stablehlo.subtract %2, %3 : tensor<100000x100000x3xf32>
    %5 = stablehlo.multiply %4, %4 : tensor<100000x100000x3xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %6 = stablehlo.reduce(%5 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<100000x100000x3xf32>, tensor<f32>) -> tensor<100000x100000xf32>
    %7 = stablehlo.negate %6 : tensor<100000x100000xf32>
    %8 = stablehlo.exponential %7 : tensor<100000x100000xf32>
    %9 = stablehlo.dot_general %8, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<100000x100000xf32>, tensor<100000xf32>) -> tensor<100000xf32>
    return %9 : tensor<100000xf32>
  }
}
