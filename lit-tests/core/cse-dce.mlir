// RUN: runnel-opt %s --cse --dce | FileCheck %s
// RUN: runnel-opt %s --pass-pipeline 'builtin.module(cse,dce)' | FileCheck %s

// CHECK-NOT: @unused
func.func private @unused() {
  return
}

// CHECK-LABEL: func.func @main
// CHECK-NEXT: %0 = stablehlo.reduce
// CHECK-NEXT: stablehlo.custom_call @effect(%0)
// CHECK-NEXT: stablehlo.custom_call @effect(%0)
// CHECK-NEXT: return
func.func @main(%x: tensor<2xf32>, %v: tensor<f32>) {
  %0 = stablehlo.reduce(%x init: %v) applies stablehlo.add across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  %1 = stablehlo.reduce(%x init: %v) applies stablehlo.add across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  %dead = stablehlo.negate %1 : tensor<f32>
  stablehlo.custom_call @effect(%0) {has_side_effect = true} : (tensor<f32>) -> ()
  stablehlo.custom_call @effect(%1) {has_side_effect = true} : (tensor<f32>) -> ()
  return
}
