// RUN: runnel-opt %s --stablehlo-to-ein --ein-simplify --ein-to-plan | FileCheck %s
// RUN: runnel-opt %s --stablehlo-to-ein=strict --ein-simplify --ein-to-plan=float=strict \
// RUN:   | FileCheck %s --check-prefix=STRICT --implicit-check-not='fma(' --implicit-check-not='dot('

// `fma` and `dot` round once for a multiplication and an addition. Strict mode has neither.
// CHECK-DAG: fma(
// CHECK-DAG: dot(
// STRICT: sum({{.*}})({{[a-z]}}[{{.*}}] * {{[a-z]}}[
func.func @main(%a: tensor<256x256xf32>, %b: tensor<256x256xf32>, %c: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %product = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
  %scaled = stablehlo.multiply %product, %c : tensor<256x256xf32>
  %result = stablehlo.add %scaled, %a : tensor<256x256xf32>
  return %result : tensor<256x256xf32>
}
