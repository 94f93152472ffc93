// RUN: runnel-opt %s --specialize --canonicalize | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK-NEXT: %0 = stablehlo.slice %arg0 [1:2]
// CHECK-NEXT: return %0
func.func @main(%x: tensor<2xi32>) -> tensor<1xi32> {
  %0 = "stablehlo.async_start"(%x) ({
  ^bb0(%y: tensor<2xi32>):
    %1 = stablehlo.slice %y [1:2] : (tensor<2xi32>) -> tensor<1xi32>
    stablehlo.return %1 : tensor<1xi32>
  }) : (tensor<2xi32>) -> !stablehlo.future<tensor<1xi32>>
  %2 = "stablehlo.async_done"(%0) : (!stablehlo.future<tensor<1xi32>>) -> tensor<1xi32>
  return %2 : tensor<1xi32>
}
