// RUN: runnel-opt %s --vjp | FileCheck %s
// RUN: runnel-opt %s --vjp --vjp | FileCheck %s --check-prefix=TWICE
// RUN: runnel-opt %s --grad=@loss | FileCheck %s --check-prefix=GRAD

// Integers have no cotangents and no gradients, and an unused argument gets zeros.
// CHECK: @main(%arg0: tensor<3xf32>, %arg1: tensor<i32>, %arg2: tensor<2xf16>, %arg3: tensor<3xf32>) -> (tensor<3xf32>, tensor<2xf16>) {
// CHECK-NEXT: %[[SLOPE:.*]] = stablehlo.cosine %arg0
// CHECK-NEXT: %[[X:.*]] = stablehlo.multiply %arg3, %[[SLOPE]]
// CHECK-NEXT: %[[UNUSED:.*]] = stablehlo.constant dense<0.0> : tensor<2xf16>
// CHECK-NEXT: return %[[X]], %[[UNUSED]]
// TWICE: @main({{.*}}, %arg4: tensor<3xf32>, %arg5: tensor<2xf16>) -> (tensor<3xf32>, tensor<2xf16>, tensor<3xf32>) {
// TWICE: stablehlo.sine %arg0
func.func @main(%x: tensor<3xf32> {tf.aliasing_output = 1 : i32}, %n: tensor<i32>, %unused: tensor<2xf16>)
    -> (tensor<i32>, tensor<3xf32> {jax.result_info = "y"}) {
  %y = stablehlo.sine %x : tensor<3xf32>
  return %n, %y : tensor<i32>, tensor<3xf32>
}

// GRAD: stablehlo.sine
// GRAD: @loss(%arg0: tensor<f32>) -> tensor<f32> {
// GRAD: stablehlo.divide %{{.*}}, %arg0
func.func @loss(%x: tensor<f32>) -> tensor<f32> {
  %y = stablehlo.log %x : tensor<f32>
  return %y : tensor<f32>
}
