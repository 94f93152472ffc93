// RUN: runnel-opt %s > %t.custom
// RUN: FileCheck %s < %t.custom
// RUN: runnel-opt %t.custom | diff %t.custom -
// RUN: runnel-opt %s --mlir-print-op-generic > %t.generic
// RUN: FileCheck %s --check-prefix=GENERIC < %t.generic
// RUN: runnel-opt %t.generic | diff %t.custom -

// Names are not kept: tensors and indices are named by their positions.
// CHECK-LABEL: @define
// CHECK: ein.define(%arg0, %arg1) <(a: f32, b: f32) gives (r: f32) for i:4 over k:3; r[i] = sum(k)(a[i, k] * b[k])>
// GENERIC: "ein.define"(%arg0, %arg1) {{.*}}formula = #ein.formula<(a: f32, b: f32) gives (r: f32) for i:4 over k:3;
func.func @define(%m: tensor<4x3xf32>, %v: tensor<3xf32>) -> tensor<4xf32> {
  %0 = ein.define(%m, %v) <(m: f32, v: f32) gives (y: f32) for row:4 over column:3;
    y[row] = sum(column)(m[row, column] * v[column])> : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @reducers
// CHECK: let t0 = argmin(k in 2..7)(a[8 - k]);
// CHECK: r[] = t0.0;
// CHECK: r1[] = t0.1
// CHECK: r[] = fold(k)(-inf:f64, max(state(k, 0, f64), a[k]))
// CHECK: r[] = top3(k)(a[k]).2
func.func @reducers(%x: tensor<9xf64>) -> (tensor<i32>, tensor<f64>, tensor<f64>) {
  %0:2 = ein.define(%x) <(x: f64) gives (least: f64, place: i32) over k:9;
    let found = argmin(k in 2..7)(x[8 - k]);
    least[] = found.0;
    place[] = found.1> : (tensor<9xf64>) -> (tensor<f64>, tensor<i32>)
  %1 = ein.define(%x) <(x: f64) gives (y: f64) over k:9;
    y[] = fold(k)(-inf:f64, max(state(k, 0, f64), x[k]))> : (tensor<9xf64>) -> tensor<f64>
  %2 = ein.define(%x) <(x: f64) gives (y: f64) over k:9; y[] = top3(k)(x[k]).2> : (tensor<9xf64>) -> tensor<f64>
  return %0#1, %1, %2 : tensor<i32>, tensor<f64>, tensor<f64>
}

// CHECK-LABEL: @update
// CHECK: ein.update(%arg0, %arg1) <(a: i8) gives (r: i8) for ordered i:6;
// CHECK: r[i] = r[i - 1] + a[floor_div(i, 2), modulo(i, 2)] if gt(i, 0)>
// GENERIC: "ein.update"
func.func @update(%x: tensor<3x2xi8>, %start: tensor<6xi8>) -> tensor<6xi8> {
  %0 = ein.update(%x, %start) <(x: i8) gives (y: i8) for ordered i:6;
    y[i] = y[i - 1] + x[floor_div(i, 2), modulo(i, 2)] if gt(i, 0)> : (tensor<3x2xi8>, tensor<6xi8>) -> tensor<6xi8>
  return %0 : tensor<6xi8>
}

// CHECK-LABEL: @data
// CHECK: %0 = ein.constant dense<{{.*}}> : tensor<2x2xui32>
// CHECK: %1 = ein.library(%0) <top_k(k=1)>
// CHECK: ein.bitcast %1 : (tensor<2x1xi32>) -> tensor<8xui8>
// GENERIC: "ein.constant"
// GENERIC: "ein.library"(%0) {{.*}}routine = #ein.routine<top_k(k=1)>
// GENERIC: "ein.bitcast"
func.func @data() -> tensor<8xui8> {
  %0 = ein.constant dense<[[4, 1], [1, 3]]> : tensor<2x2xui32>
  %1 = ein.library(%0) <top_k(k=1)> : (tensor<2x2xui32>) -> tensor<2x1xi32>
  %2 = ein.bitcast %1 : (tensor<2x1xi32>) -> tensor<8xui8>
  return %2 : tensor<8xui8>
}

// CHECK-LABEL: @control
// CHECK: ein.while(%arg0)
// CHECK: lt(a[], 10:i32)
// CHECK: } do {
// CHECK: ein.case
// GENERIC: "ein.while"
// GENERIC: "ein.yield"
// GENERIC: "ein.case"
func.func @control(%start: tensor<i32>) -> tensor<i32> {
  %0 = ein.while(%start) {
  ^bb0(%n: tensor<i32>):
    %more = ein.define(%n) <(n: i32) gives (more: i1); more[] = lt(n[], 10:i32)> : (tensor<i32>) -> tensor<i1>
    ein.yield %more : tensor<i1>
  } do {
  ^bb0(%n: tensor<i32>):
    %next = ein.define(%n) <(n: i32) gives (next: i32); next[] = n[] + 1:i32> : (tensor<i32>) -> tensor<i32>
    ein.yield %next : tensor<i32>
  } : (tensor<i32>) -> tensor<i32>
  %1 = ein.case %0 {
    ein.yield %start : tensor<i32>
  }, {
    ein.yield %0 : tensor<i32>
  } : (tensor<i32>) -> tensor<i32>
  return %1 : tensor<i32>
}
