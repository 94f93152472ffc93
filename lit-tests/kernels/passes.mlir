// RUN: kernels-opt %s | kernels-opt | FileCheck %s
// RUN: kernels-opt %s --mlir-print-op-generic | kernels-opt | FileCheck %s
// RUN: kernels-opt %s --swap-clouds | FileCheck %s --check-prefix=SWAPPED --implicit-check-not=transpose
// RUN: kernels-opt %s --lower-to-stablehlo | runnel-opt | FileCheck %s --check-prefix=LOWERED
// RUN: not runnel-opt %s 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// The program and its gradient fit in a thousandth of the matrix.
// RUN: kernels-opt %s --stablehlo-to-ein --ein-simplify --algebra --ein-to-plan=memory-limit=32MiB \
// RUN:   | FileCheck %s --check-prefix=PLAN
// RUN: kernels-opt %s --vjp --stablehlo-to-ein --ein-simplify --algebra --ein-to-plan=memory-limit=32MiB \
// RUN:   | FileCheck %s --check-prefix=PLAN

// CHECK: %[[SQUARES:.*]] = kernels.sqdist %arg0, %arg1 : (tensor<90000x3xf32>, tensor<100000x3xf32>) -> tensor<90000x100000xf32>
// CHECK: kernels.matern %{{.*}}, length = 0.5 : tensor<100000x90000xf32>
// SWAPPED: kernels.sqdist %arg1, %arg0
// LOWERED: stablehlo.reduce
// LOWERED: stablehlo.sqrt
// UNKNOWN: passes.mlir:{{[0-9]+}}:{{[0-9]+}}: error: {{.*}}kernels.sqdist
// PLAN: plan.kernel
func.func @main(%x: tensor<90000x3xf32>, %y: tensor<100000x3xf32>, %v: tensor<90000xf32>) -> tensor<100000xf32> {
  %0 = kernels.sqdist %x, %y : (tensor<90000x3xf32>, tensor<100000x3xf32>) -> tensor<90000x100000xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<90000x100000xf32>) -> tensor<100000x90000xf32>
  %2 = kernels.matern %1, length = 0.5 : tensor<100000x90000xf32>
  %3 = stablehlo.dot %2, %v : (tensor<100000x90000xf32>, tensor<90000xf32>) -> tensor<100000xf32>
  return %3 : tensor<100000xf32>
}
