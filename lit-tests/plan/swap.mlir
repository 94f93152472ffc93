// RUN: runnel check --backend interpreter %s

func.func @a_buffer_may_be_swapped_with_itself() {
  %first = plan.constant dense<[1, 2]> : tensor<2xi32>
  %a = plan.arena 0 : memref<2xi32>
  %b = plan.arena 64 : memref<2xi32>
  plan.copy %first to %a : memref<2xi32>, memref<2xi32>
  plan.swap %a, %a : memref<2xi32>, memref<2xi32>
  plan.swap %a, %b : memref<2xi32>, memref<2xi32>
  %moved = plan.tensor %b : (memref<2xi32>) -> tensor<2xi32>
  check.expect_eq_const %moved, dense<[1, 2]> : tensor<2xi32>
  return
}
