// RUN: runnel-opt %s '--specialize=tensor<2xf32>' | FileCheck %s
// RUN: not runnel-opt %s '--specialize=tensor<3xf32>' 2>&1 | FileCheck %s --check-prefix=LONG

// CHECK: @main(%arg0: tensor<2xf32>) -> tensor<2xf32>
// LONG: is declared to give tensor<2xf32> as result #0, but gives tensor<3xf32>
func.func @main(%x: tensor<?xf32>) -> tensor<2xf32> {
  %0 = call @pair(%x) : (tensor<?xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

func.func private @pair(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}
