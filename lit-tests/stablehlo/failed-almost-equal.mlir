// RUN: not runnel check --backend interpreter %s 2>&1 | FileCheck %s

// Only the first pair passes: each of the others is close enough, but differs in sign.
func.func @main() {
  %x = stablehlo.constant dense<[1.0e-9, 1.0e-9, 0.0, -0.0]> : tensor<4xf32>
  // CHECK: :[[@LINE+1]]:3: error: check.expect_almost_eq_const failed: {{.*}} at [1]; 3 of 4 elements differ
  check.expect_almost_eq_const %x, dense<[2.0e-9, -1.0e-9, -1.0e-9, 1.0e-9]> : tensor<4xf32>
  return
}
