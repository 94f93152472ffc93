// RUN: runnel-opt %s --partition=4 | FileCheck %s
// RUN: not runnel-opt %s --partition=2 2>&1 | FileCheck %s --check-prefix=OTHER

// OTHER: error: 'func.func' op has a mesh of 4 devices, but is partitioned for 2

sdy.mesh @mesh = <["x"=2, "y"=2]>

// A shard goes straight into the body that wants it. Only `y` is gathered for the second body, and
// a plain op gets the whole of its operand.

// CHECK-LABEL: @main(%arg0: tensor<4x3xf32> {jax.buffer_donor = true}) -> (tensor<4x3xf32>, tensor<8x6xf32>)
// CHECK-NEXT: %[[BLOCK:.*]] = stablehlo.negate %arg0 : tensor<4x3xf32>
// CHECK-NEXT: %[[ROWS:.*]] = "stablehlo.all_gather"(%[[BLOCK]]) <{all_gather_dim = 1 {{.*}} dense<{{\[}}[0, 1], [2, 3]]>
// CHECK-NEXT: %[[ABS:.*]] = stablehlo.abs %[[ROWS]] : tensor<4x6xf32>
// CHECK-NEXT: %[[ALL:.*]] = "stablehlo.all_gather"(%[[ABS]]) <{all_gather_dim = 0 {{.*}} dense<{{\[}}[0, 2], [1, 3]]>
// CHECK-NEXT: %[[ROOT:.*]] = stablehlo.sqrt %[[ALL]] : tensor<8x6xf32>
// CHECK-NEXT: return %[[BLOCK]], %[[ROOT]]
func.func @main(%x: tensor<8x6xf32> {jax.buffer_donor = true, sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}) -> (tensor<8x6xf32>, tensor<8x6xf32>) {
  %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}, {"y"}]>] out_shardings=[<@mesh, [{"x"}, {"y"}]>] manual_axes={"x", "y"} (%block: tensor<4x3xf32>) {
    %negated = stablehlo.negate %block : tensor<4x3xf32>
    sdy.return %negated : tensor<4x3xf32>
  } : (tensor<8x6xf32>) -> tensor<8x6xf32>
  %1 = sdy.manual_computation(%0) in_shardings=[<@mesh, [{"x"}, {"y"}]>] out_shardings=[<@mesh, [{"x"}, {?}]>] manual_axes={"x"} (%rows: tensor<4x6xf32>) {
    %size = stablehlo.abs %rows : tensor<4x6xf32>
    sdy.return %size : tensor<4x6xf32>
  } : (tensor<8x6xf32>) -> tensor<8x6xf32>
  %2 = stablehlo.sqrt %1 : tensor<8x6xf32>
  return %0, %2 : tensor<8x6xf32>, tensor<8x6xf32>
}
