// RUN: runnel-opt %s > %t.custom
// RUN: FileCheck %s < %t.custom
// RUN: runnel-opt %t.custom | diff %t.custom -
// RUN: runnel-opt %s --mlir-print-op-generic > %t.generic
// RUN: FileCheck %s --check-prefix=GENERIC < %t.generic
// RUN: runnel-opt %t.generic | diff %t.custom -

// CHECK-LABEL: @buffers
// CHECK-NEXT: %0 = plan.parameter %arg0 : (tensor<4xui32>) -> memref<4xui32>
// CHECK-NEXT: %1 = plan.constant dense<[3, 1, 4, 1]> : tensor<4xui32>{{$}}
// CHECK-NEXT: %2 = plan.arena 0 : memref<4xui32>
// CHECK-NEXT: %3 = plan.arena 64 : memref<4xui32>
// CHECK:      %5 = plan.result 0 : memref<2x2xi32>
// CHECK-NEXT: %6 = plan.view %5 : (memref<2x2xi32>) -> memref<4xi32>
// CHECK-NEXT: plan.copy %0 to %2
// CHECK-NEXT: plan.copy %1 to %3
// CHECK-NEXT: plan.swap %2, %3
// CHECK-NEXT: plan.library(%2, %6, %4) <argsort> {inputs = 1 : i64}
// CHECK-NEXT: plan.tensor %5 : (memref<2x2xi32>) -> tensor<2x2xi32>
// GENERIC: "plan.arena"() {{.*}}offset = 64 : i64
// GENERIC: "plan.result"() {{.*}}index = 0 : i64
// GENERIC: "plan.library"(%2, %6, %4) {{.*}}routine = #ein.routine<argsort>
func.func @buffers(%x: tensor<4xui32>) -> tensor<2x2xi32> {
  %input = plan.parameter %x : (tensor<4xui32>) -> memref<4xui32>
  %data = plan.constant dense<[3, 1, 4, 1]> : tensor<4xui32>
  %first = plan.arena 0 : memref<4xui32>
  %second = plan.arena 64 : memref<4xui32>
  %work = plan.arena 128 : memref<65536xui8>
  %result = plan.result 0 : memref<2x2xi32>
  %flat = plan.view %result : (memref<2x2xi32>) -> memref<4xi32>
  plan.copy %input to %first : memref<4xui32>, memref<4xui32>
  plan.copy %data to %second : memref<4xui32>, memref<4xui32>
  plan.swap %first, %second : memref<4xui32>, memref<4xui32>
  plan.library(%first, %flat, %work) <argsort> {inputs = 1 : i64} : memref<4xui32>, memref<4xi32>, memref<65536xui8>
  %0 = plan.tensor %result : (memref<2x2xi32>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// CHECK-LABEL: @sweep
// CHECK: plan.sweep %1 of 10, %2 of 5 {
// CHECK-NEXT: plan.kernel(%1, %0) <(a: i64) gives (r: f32) for unrolled i:2, lanes j:16;
// GENERIC: "plan.sweep"(%1, %2)
// GENERIC: "plan.kernel"(%1, %0) {{.*}}formula = #ein.formula<
func.func @sweep() -> tensor<10x32xf32> {
  %result = plan.result 0 : memref<10x32xf32>
  %index = plan.scratch 0 : memref<i64>
  %chunk = plan.scratch 64 : memref<i64>
  plan.sweep %index of 10, %chunk of 5 {
    plan.kernel(%index, %result) <(row: i64) gives (r: f32) for unrolled i:2, lanes j:16;
      r[row[], 16 * i + j] = f32(j)> : memref<i64>, memref<10x32xf32>
    plan.yield
  } : memref<i64>, memref<i64>
  %0 = plan.tensor %result : (memref<10x32xf32>) -> tensor<10x32xf32>
  return %0 : tensor<10x32xf32>
}

// CHECK-LABEL: @control
// CHECK: plan.while %1 {
// CHECK: } do {
// CHECK: plan.case %0 {
// CHECK: r[] = 1:i32
// CHECK: r[] = r[] + r[]
// GENERIC: "plan.while"(%1)
// GENERIC: "plan.case"(%0)
func.func @control() -> tensor<i32> {
  %count = plan.result 0 : memref<i32>
  %more = plan.arena 0 : memref<i1>
  plan.kernel(%count) <() gives (r: i32); r[] = 0:i32> : memref<i32>
  plan.while %more {
    plan.kernel(%count, %more) <(a: i32) gives (r: i1); r[] = lt(a[], 9:i32)> : memref<i32>, memref<i1>
    plan.yield
  } do {
    plan.case %count {
      plan.kernel(%count) <() gives (r: i32); r[] = 1:i32> : memref<i32>
      plan.yield
    }, {
      plan.kernel(%count) <() gives (r: i32); r[] = r[] + r[]> : memref<i32>
      plan.yield
    } : memref<i32>
    plan.yield
  } : memref<i1>
  %0 = plan.tensor %count : (memref<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}
