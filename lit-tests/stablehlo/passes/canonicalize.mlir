// RUN: runnel-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @transposes
// CHECK-NEXT: %0 = stablehlo.transpose %arg0, dims = [1, 2, 0]
// CHECK-NEXT: return %0
func.func @transposes(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0, 2] : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %1 = stablehlo.transpose %0, dims = [0, 2, 1] : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  return %1 : tensor<3x4x2xf32>
}

// CHECK-LABEL: @case_out_of_range
// CHECK-NEXT: %0 = stablehlo.negate %arg0
// CHECK-NEXT: return %0
func.func @case_out_of_range(%x: tensor<f32>) -> tensor<f32> {
  %index = stablehlo.constant dense<9> : tensor<i32>
  %0 = "stablehlo.case"(%index) ({
    stablehlo.return %x : tensor<f32>
  }, {
    %1 = stablehlo.negate %x : tensor<f32>
    stablehlo.return %1 : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @only_integers_lose_a_zero
// CHECK: %[[SUM:.*]] = stablehlo.add %arg1
// CHECK-NEXT: return %arg0, %[[SUM]]
func.func @only_integers_lose_a_zero(%i: tensor<i32>, %x: tensor<f32>) -> (tensor<i32>, tensor<f32>) {
  %0 = stablehlo.constant dense<0> : tensor<i32>
  %1 = stablehlo.constant dense<0.0> : tensor<f32>
  %2 = stablehlo.add %0, %i : tensor<i32>
  %3 = stablehlo.add %x, %1 : tensor<f32>
  return %2, %3 : tensor<i32>, tensor<f32>
}
