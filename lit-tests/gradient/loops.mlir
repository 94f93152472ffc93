// RUN: runnel-opt %s --split-input-file --vjp | FileCheck %s

// Only the state is stacked: not the weights, which the loop carries unchanged, nor what follows
// from them, nor the counter.
// CHECK-LABEL: @main
// CHECK: %[[BLANK:.*]] = stablehlo.constant dense<0.0> : tensor<100x8xf32>
// CHECK-NEXT: stablehlo.constant
// CHECK-NEXT: stablehlo.while({{.*}} = %[[BLANK]]) : tensor<i32>, tensor<i32>, tensor<8xf32>, tensor<100x8xf32>{{$}}
// CHECK: stablehlo.dynamic_update_slice {{.*}} -> tensor<100x8xf32>
// CHECK-NEXT: stablehlo.return {{.*}}, tensor<100x8xf32>
// CHECK: stablehlo.while({{.*}}) : tensor<i32>, tensor<8xf32>, tensor<8x8xf32>{{$}}
// CHECK: stablehlo.dynamic_slice {{.*}} -> tensor<1x8xf32>
func.func @main(%x: tensor<8xf32>, %weights: tensor<8x8xf32>) -> tensor<8xf32> {
  %first = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<101> : tensor<i32>
  %r:4 = stablehlo.while(%i = %first, %n = %end, %w = %weights, %h = %x) : tensor<i32>, tensor<i32>, tensor<8x8xf32>, tensor<8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %first : tensor<i32>
    %time = stablehlo.convert %i : (tensor<i32>) -> tensor<f32>
    %times = stablehlo.broadcast_in_dim %time, dims = [] : (tensor<f32>) -> tensor<8x8xf32>
    %now = stablehlo.divide %w, %times : tensor<8x8xf32>
    %mixed = stablehlo.dot %now, %h : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8xf32>
    %new = stablehlo.tanh %mixed : tensor<8xf32>
    stablehlo.return %next, %n, %w, %new : tensor<i32>, tensor<i32>, tensor<8x8xf32>, tensor<8xf32>
  }
  return %r#3 : tensor<8xf32>
}

// -----

// A linear loop stacks nothing, and need not run forward at all.
// CHECK-LABEL: @main
// CHECK: stablehlo.while({{.*}}) : tensor<i32>, tensor<8xf32>{{$}}
// CHECK-NOT: stablehlo.while
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<101> : tensor<i32>
  %r:2 = stablehlo.while(%i = %one, %h = %x) : tensor<i32>, tensor<8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %mirror = stablehlo.reverse %h, dims = [0] : tensor<8xf32>
    %new = stablehlo.subtract %h, %mirror : tensor<8xf32>
    stablehlo.return %next, %new : tensor<i32>, tensor<8xf32>
  }
  return %r#1 : tensor<8xf32>
}

// -----

// A loop that works on a large buffer in place stacks the element that it reads, and not the buffer.
// CHECK-LABEL: @main
// CHECK: stablehlo.while({{.*}}) : tensor<i32>, tensor<i32>, tensor<5000xf32>, tensor<70x1xf32>{{$}}
func.func @main(%x: tensor<5000xf32>) -> tensor<5000xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<71> : tensor<i32>
  %r:2 = stablehlo.while(%i = %one, %all = %x) : tensor<i32>, tensor<5000xf32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %old = stablehlo.dynamic_slice %all, %i, sizes = [1] : (tensor<5000xf32>, tensor<i32>) -> tensor<1xf32>
    %new = stablehlo.sine %old : tensor<1xf32>
    %changed = stablehlo.dynamic_update_slice %all, %new, %next : (tensor<5000xf32>, tensor<1xf32>, tensor<i32>) -> tensor<5000xf32>
    stablehlo.return %next, %changed : tensor<i32>, tensor<5000xf32>
  }
  return %r#1 : tensor<5000xf32>
}
