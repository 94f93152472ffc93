module @jit_exp_kernel attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<20000xf32>, %arg1: tensor<20000xf32>, %arg2: tensor<20000xf32>) -> (tensor<20000xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [0] : (tensor<20000xf32>) -> tensor<20000x1xf32>
    %1 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<20000xf32>) -> tensor<1x20000xf32>
    %2 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (tensor<20000x1xf32>) -> tensor<20000x20000xf32>
    %3 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : (tensor<1x20000xf32>) -> tensor<20000x20000xf32>
    %4 = stablehlo.add %2, %3 : tensor<20000x20000xf32>
    %5 = stablehlo.exponential %4 : tensor<20000x20000xf32>
    %6 = stablehlo.dot_general %5, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<20000x20000xf32>, tensor<20000xf32>) -> tensor<20000xf32>
    return %6 : tensor<20000xf32>
  }
}
