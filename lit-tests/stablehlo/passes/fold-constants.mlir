// RUN: runnel-opt %s --fold-constants | FileCheck %s

// CHECK-LABEL: @small
// CHECK-NEXT: stablehlo.constant dense<[0, 1, 4]> : tensor<3xi32>
// CHECK-NEXT: return
func.func @small() -> tensor<3xi32> {
  %0 = stablehlo.iota dim = 0 : tensor<3xi32>
  %1 = stablehlo.multiply %0, %0 : tensor<3xi32>
  return %1 : tensor<3xi32>
}

// CHECK-LABEL: @large
// CHECK-NEXT: stablehlo.constant dense<2.0> : tensor<100000x100000xf32>
// CHECK-NEXT: stablehlo.iota
// CHECK-NEXT: stablehlo.add
func.func @large() -> tensor<100000x100000xf32> {
  %0 = stablehlo.constant dense<2.0> : tensor<f32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<100000x100000xf32>
  %2 = stablehlo.iota dim = 0 : tensor<100000x100000xf32>
  %3 = stablehlo.add %1, %2 : tensor<100000x100000xf32>
  return %3 : tensor<100000x100000xf32>
}
