// RUN: kernels-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<4x3xf32>, %y: tensor<5x2xf32>) {
  // expected-error @+1 {{'kernels.sqdist' op needs points of one kind, not tensor<4x3xf32> and tensor<5x2xf32>}}
  %0 = kernels.sqdist %x, %y : (tensor<4x3xf32>, tensor<5x2xf32>) -> tensor<4x5xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{'kernels.matern' op needs a positive length}}
  %0 = kernels.matern %x, length = 0.0 : tensor<4xf32>
  return
}
