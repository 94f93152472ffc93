// RUN: not runnel check --backend interpreter %s 2>&1 | FileCheck %s

func.func @main() {
  %x = stablehlo.constant dense<[1.0, 0x3F800000]> : tensor<2xf32>
  %y = stablehlo.constant dense<[1.0, 0x3F800002]> : tensor<2xf32>
  // CHECK: failed-check.mlir:[[@LINE+1]]:3: error: check.expect_close failed: got 1.0, expected 1.0000002 at [1]
  check.expect_close %x, %y : tensor<2xf32>, tensor<2xf32>
  return
}
