// RUN: runnel-opt %s '--specialize=tensor<5xf32>, tensor<1xi32>' | FileCheck %s
// RUN: not runnel-opt %s '--specialize=tensor<1xf32>, tensor<1xi32>' 2>&1 | FileCheck %s --check-prefix=SHORT
// RUN: not runnel-opt %s --specialize 2>&1 | FileCheck %s --check-prefix=NONE

// SHORT: error: {{.*}} asserts on the shapes of the inputs: n is 1, not 2 or more
// NONE: error: {{.*}} takes tensor<?xf32> as argument #0, so it needs the shape of that input

// CHECK: func.func @main(%arg0: tensor<5xf32>, %arg1: tensor<1xi32>) -> (tensor<5xf32>, tensor<2xf32>, tensor<5xf32>)
// CHECK-NEXT: stablehlo.iota dim = 0 : tensor<5xf32>
// CHECK-NEXT: stablehlo.add {{.*}} : tensor<5xf32>
// CHECK-NEXT: chlo.top_k(%{{.*}}, k = 2)
// CHECK: stablehlo.dynamic_slice %arg0, %{{.*}}, sizes = [5]
func.func @main(%x: tensor<?xf32>, %start: tensor<1xi32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %enough = stablehlo.compare GE, %n, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%enough, %n)
    {error_message = "n is {0}, not 2 or more", has_side_effect = true} : (tensor<i1>, tensor<i32>) -> ()
  %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %ramp = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  %sum = stablehlo.add %x, %ramp : tensor<?xf32>
  %top:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%sum, %two)
    : (tensor<?xf32>, tensor<i32>) -> (tensor<?xf32>, tensor<?xi32>)
  %limit = stablehlo.add %start, %shape : tensor<1xi32>
  %stride = stablehlo.constant dense<1> : tensor<1xi32>
  %part = stablehlo.real_dynamic_slice %x, %start, %limit, %stride
    : (tensor<?xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
  return %sum, %top#0, %part : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>
}
