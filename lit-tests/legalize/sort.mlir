// RUN: runnel-opt %s --stablehlo-to-ein --ein-simplify | FileCheck %s

// CHECK-LABEL: @two_keys
// CHECK: r[i] = not(a[i]);
// CHECK-NEXT: r1[i] = xor(as_ui32(b[i]), 2147483648:ui32)>
// CHECK-NEXT: ein.library(%0#0, %0#1) <argsort>
func.func @two_keys(%x: tensor<8xui8>, %y: tensor<8xi32>) -> tensor<8xi32> {
  %0:2 = "stablehlo.sort"(%x, %y) ({
  ^bb0(%x0: tensor<ui8>, %x1: tensor<ui8>, %y0: tensor<i32>, %y1: tensor<i32>):
    %tied = stablehlo.compare EQ, %x0, %x1 : (tensor<ui8>, tensor<ui8>) -> tensor<i1>
    %by_x = stablehlo.compare LT, %x1, %x0 : (tensor<ui8>, tensor<ui8>) -> tensor<i1>
    %by_y = stablehlo.compare LT, %y0, %y1 : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %before = stablehlo.select %tied, %by_y, %by_x : tensor<i1>, tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0 : i64} : (tensor<8xui8>, tensor<8xi32>) -> (tensor<8xui8>, tensor<8xi32>)
  return %0#1 : tensor<8xi32>
}

// CHECK-LABEL: @no_key
// CHECK: for i:2, ordered j:2;
// CHECK: for i:1, ordered j:4;
// CHECK-NOT: ein.library
func.func @no_key(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %difference = stablehlo.subtract %a, %b : tensor<i32>
    %before = stablehlo.compare LT, %difference, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0 : i64} : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @few_greatest
// CHECK: let t0 = top2(k)(a[k]);
// CHECK-NEXT: r[i] = select(eq(i, 0), t0.2, t0.3)>
func.func @few_greatest(%x: tensor<100xf32>) -> tensor<2xi32> {
  %values, %positions = chlo.top_k(%x, k = 2) : tensor<100xf32> -> (tensor<2xf32>, tensor<2xi32>)
  return %positions : tensor<2xi32>
}

// CHECK-LABEL: @many_greatest
// CHECK: ein.library(%0) <top_k(k=40)>
func.func @many_greatest(%x: tensor<100xf32>) -> tensor<40xi32> {
  %values, %positions = chlo.top_k(%x, k = 40) : tensor<100xf32> -> (tensor<40xf32>, tensor<40xi32>)
  return %positions : tensor<40xi32>
}
