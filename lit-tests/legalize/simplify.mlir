// RUN: runnel-opt %s --ein-simplify | FileCheck %s

// CHECK-LABEL: @equal_after_inlining
// CHECK-NEXT: %0 = ein.define(%arg0) {{.*}} r[i] = exp(a[3 - i])>
// CHECK-NEXT: return %0, %0
func.func @equal_after_inlining(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %view = ein.define(%x) <(a: f32) gives (r: f32) for i:4; r[i] = a[3 - i]> : (tensor<4xf32>) -> tensor<4xf32>
  %0 = ein.define(%view) <(a: f32) gives (r: f32) for i:4; r[i] = exp(a[i])> : (tensor<4xf32>) -> tensor<4xf32>
  %1 = ein.define(%x) <(a: f32) gives (r: f32) for i:4; r[i] = exp(a[3 - i])> : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @unused_result
// CHECK-NEXT: ein.define(%arg1) <(a: f32) gives (r: f32) for i:4; r[i] = -a[i]>
// CHECK-NEXT: return
func.func @unused_result(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0:2 = ein.define(%x, %y) <(a: f32, b: f32) gives (r: f32, s: f32) for i:4; r[i] = exp(a[i]); s[i] = -b[i]>
    : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  return %0#1 : tensor<4xf32>
}

// The index is constant only once the loop is seen not to change it.
// CHECK-LABEL: @case_on_a_carried_constant
// CHECK: ein.while(%arg0)
// CHECK-NOT: ein.case
// CHECK: r[] = a[] - 1:i32>
func.func @case_on_a_carried_constant(%x: tensor<i32>) -> tensor<i32> {
  %one = ein.define() <() gives (r: i32); r[] = 1:i32> : () -> tensor<i32>
  %0:2 = ein.while(%x, %one) {
  ^bb0(%count: tensor<i32>, %index: tensor<i32>):
    %more = ein.define(%count) <(a: i32) gives (r: i1); r[] = gt(a[], 0:i32)> : (tensor<i32>) -> tensor<i1>
    ein.yield %more : tensor<i1>
  } do {
  ^bb0(%count: tensor<i32>, %index: tensor<i32>):
    %next = ein.case %index {
      ein.yield %count : tensor<i32>
    }, {
      %less = ein.define(%count, %index) <(a: i32, b: i32) gives (r: i32); r[] = a[] - b[]> : (tensor<i32>, tensor<i32>) -> tensor<i32>
      ein.yield %less : tensor<i32>
    } : (tensor<i32>) -> tensor<i32>
    ein.yield %next, %index : tensor<i32>, tensor<i32>
  } : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
  return %0#0 : tensor<i32>
}
