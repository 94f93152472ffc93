// RUN: runnel-opt %s --algebra | FileCheck %s

// CHECK-LABEL: @kronecker_product
// CHECK-NOT: 30x20x30x20
// CHECK-COUNT-2: sum(k)
// CHECK: r[i] = a[{{.*}}floor_div(i, 20)
func.func @kronecker_product(%a: tensor<30x30xf32>, %b: tensor<20x20xf32>, %v: tensor<600xf32>) -> tensor<600xf32> {
  %0 = ein.define(%a, %b) <(a: f32, b: f32) gives (r: f32) for i:30, j:20, l:30, m:20; r[i, j, l, m] = a[i, l] * b[j, m]>
      : (tensor<30x30xf32>, tensor<20x20xf32>) -> tensor<30x20x30x20xf32>
  %1 = ein.define(%0, %v) <(a: f32, b: f32) gives (r: f32) for i:600 over k:600;
      r[i] = sum(k)(a[floor_div(i, 20), modulo(i, 20), floor_div(k, 20), modulo(k, 20)] * b[k])>
      : (tensor<30x20x30x20xf32>, tensor<600xf32>) -> tensor<600xf32>
  return %1 : tensor<600xf32>
}

// CHECK-LABEL: @trace_of_a_kronecker_product
// CHECK-DAG: over k:30; r[] = sum(k)(a[k, k])>
// CHECK-DAG: over k:20; r[] = sum(k)(a[k, k])>
// CHECK: r[] = a[] * b[]>
func.func @trace_of_a_kronecker_product(%a: tensor<30x30xf32>, %b: tensor<20x20xf32>) -> tensor<f32> {
  %0 = ein.define(%a, %b) <(a: f32, b: f32) gives (r: f32) over i:600, j:600;
      r[] = sum(i, j)(select(eq(i, j), a[floor_div(i, 20), floor_div(j, 20)] * b[modulo(i, 20), modulo(j, 20)], 0.0:f32))>
      : (tensor<30x30xf32>, tensor<20x20xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @one_entry
// CHECK-NEXT: r[] = sum(k)(a[3, k] * b[k, 5])>
// CHECK-NEXT: return
func.func @one_entry(%a: tensor<99x99xf32>, %b: tensor<99x99xf32>) -> tensor<f32> {
  %0 = ein.define(%a, %b) <(a: f32, b: f32) gives (r: f32) for i:99, j:99 over k:99; r[i, j] = sum(k)(a[i, k] * b[k, j])>
      : (tensor<99x99xf32>, tensor<99x99xf32>) -> tensor<99x99xf32>
  %1 = ein.define(%0) <(a: f32) gives (r: f32); r[] = a[3, 5]> : (tensor<99x99xf32>) -> tensor<f32>
  return %1 : tensor<f32>
}

// The gradient of a diagonal is a scatter into zeros.
// CHECK-LABEL: @scattered_diagonal
// CHECK-NEXT: r[i] = a[i] * b[i]>
// CHECK-NEXT: return
func.func @scattered_diagonal(%d: tensor<99xf32>, %v: tensor<99xf32>) -> tensor<99xf32> {
  %0 = ein.define() <() gives (r: f32) for i:99, j:99; r[i, j] = 0.0:f32> : () -> tensor<99x99xf32>
  %1 = ein.update(%d, %0) <(a: f32) gives (r: f32) for ordered i:99; r[i, i] = r[i, i] + a[i]>
      : (tensor<99xf32>, tensor<99x99xf32>) -> tensor<99x99xf32>
  %2 = ein.define(%1, %v) <(a: f32, b: f32) gives (r: f32) for i:99 over k:99; r[i] = sum(k)(a[i, k] * b[k])>
      : (tensor<99x99xf32>, tensor<99xf32>) -> tensor<99xf32>
  return %2 : tensor<99xf32>
}

// A label that is out of range picks nothing.
// CHECK-LABEL: @one_hot
// CHECK-NOT: sum
// CHECK: select(and(
// CHECK-NOT: sum
func.func @one_hot(%labels: tensor<99xi32>, %table: tensor<50xf32>) -> tensor<99xf32> {
  %0 = ein.define(%labels, %table) <(a: i32, b: f32) gives (r: f32) for i:99 over k:50; r[i] = sum(k)(f32(eq(a[i], i32(k))) * b[k])>
      : (tensor<99xi32>, tensor<50xf32>) -> tensor<99xf32>
  return %0 : tensor<99xf32>
}
