// RUN: runnel run %s --random-inputs --dump-ir | FileCheck %s

// A kernel too small for vectors is left to linalg.
// CHECK: .linalg.mlir -----
// CHECK-DAG: %[[SUM:.*]] = arith.addf {{.*}} : f32
// CHECK-DAG: linalg.generic
// CHECK-DAG: linalg.yield %[[SUM]] : f32
func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %sum = stablehlo.add %x, %y : tensor<f32>
  return %sum : tensor<f32>
}
