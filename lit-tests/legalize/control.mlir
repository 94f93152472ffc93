// RUN: runnel-opt %s --stablehlo-to-ein --ein-simplify | FileCheck %s

// CHECK-LABEL: @loop
// CHECK: %1 = ein.define(%arg1) {{.*}} r[i] = exp(a[i])>
// CHECK-NEXT: %2:2 = ein.while(%0, %arg0)
// CHECK-NOT: sin(
// CHECK: ein.define(%arg6, %1) {{.*}} r[i] = a[i] * b[i]>
func.func @loop(%x: tensor<4xf32>, %w: tensor<4xf32>, %limit: tensor<i32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0:4 = stablehlo.while(%i = %zero, %state = %x, %fixed = %w, %unused = %x) : tensor<i32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  cond {
    %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %factor = stablehlo.exponential %fixed : tensor<4xf32>
    %scaled = stablehlo.multiply %state, %factor : tensor<4xf32>
    %wasted = stablehlo.sine %unused : tensor<4xf32>
    stablehlo.return %next, %scaled, %fixed, %wasted : tensor<i32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  }
  return %0#1 : tensor<4xf32>
}

// CHECK-LABEL: @branch_for_another_platform
// CHECK-NEXT: r[i] = -a[i]>
// CHECK-NEXT: return
func.func @branch_for_another_platform(%x: tensor<4xf32>) -> tensor<4xf32> {
  %index = stablehlo.constant dense<7> : tensor<i32>
  %0 = "stablehlo.case"(%index) ({
    %1 = stablehlo.custom_call @elsewhere(%x) : (tensor<4xf32>) -> tensor<4xf32>
    stablehlo.return %1 : tensor<4xf32>
  }, {
    %1 = stablehlo.negate %x : tensor<4xf32>
    stablehlo.return %1 : tensor<4xf32>
  }) : (tensor<i32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @work_stays_in_its_branch
// CHECK: ein.case
// CHECK-NEXT: r[i] = sqrt(a[i])>
func.func @work_stays_in_its_branch(%holds: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "stablehlo.if"(%holds) ({
    %1 = stablehlo.sqrt %x : tensor<4xf32>
    stablehlo.return %1 : tensor<4xf32>
  }, {
    stablehlo.return %x : tensor<4xf32>
  }) : (tensor<i1>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @tuples_and_tokens
// CHECK-SAME: (%arg0: tensor<f32>, %arg1: tensor<i32>) -> tensor<i32>
// CHECK-NEXT: return %arg1
func.func @tuples_and_tokens(%both: tuple<tensor<f32>, tensor<i32>>, %token: !stablehlo.token) -> tuple<!stablehlo.token, tensor<i32>> {
  %second = stablehlo.get_tuple_element %both[1] : (tuple<tensor<f32>, tensor<i32>>) -> tensor<i32>
  %0 = stablehlo.tuple %token, %second : tuple<!stablehlo.token, tensor<i32>>
  return %0 : tuple<!stablehlo.token, tensor<i32>>
}

// CHECK-LABEL: @library
// CHECK-NEXT: %0 = ein.library(%arg0) <fft(kind=rfft, length=[8])>
// CHECK-NEXT: return %0
func.func @library(%x: tensor<3x8xf32>) -> tensor<3x5xcomplex<f32>> {
  %0 = stablehlo.fft %x, type = RFFT, length = [8] : (tensor<3x8xf32>) -> tensor<3x5xcomplex<f32>>
  return %0 : tensor<3x5xcomplex<f32>>
}
