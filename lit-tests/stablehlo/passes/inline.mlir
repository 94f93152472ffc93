// RUN: runnel-opt %s --inline --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK-NEXT: %0 = stablehlo.negate %arg0
// CHECK-NEXT: %1 = stablehlo.negate %0
// CHECK-NEXT: %2 = chlo.erf %1
// CHECK-NEXT: return %2
// CHECK-NOT: func.func
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @negate(%x) : (tensor<f32>) -> tensor<f32>
  %1 = stablehlo.composite "my.op" %0 {decomposition = @negate} : (tensor<f32>) -> tensor<f32>
  %2 = stablehlo.composite "chlo.erf" %1 {decomposition = @negate} : (tensor<f32>) -> tensor<f32>
  return %2 : tensor<f32>
}

func.func private @negate(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %x : tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @main() {
  // expected-error@+1 {{calls @main recursively}}
  call @main() : () -> ()
  return
}
