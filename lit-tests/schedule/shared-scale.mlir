// RUN: runnel-opt %s --stablehlo-to-ein --ein-simplify --ein-to-plan | FileCheck %s
// RUN: runnel-opt %s --stablehlo-to-ein=strict --ein-simplify --ein-to-plan=float=strict \
// RUN:   | FileCheck %s --check-prefix=STRICT

// The length scale divides a constant once, and not each of the distances.
// CHECK: exp2({{.*}} * (-1.442695:f32 / b[]))

// STRICT: exp(-a[{{.*}}] / b[])
func.func @main(%distances: tensor<4096xf32>, %scale: tensor<f32>) -> tensor<4096xf32> {
  %each = stablehlo.broadcast_in_dim %scale, dims = [] : (tensor<f32>) -> tensor<4096xf32>
  %negated = stablehlo.negate %distances : tensor<4096xf32>
  %scaled = stablehlo.divide %negated, %each : tensor<4096xf32>
  %kernel = stablehlo.exponential %scaled : tensor<4096xf32>
  return %kernel : tensor<4096xf32>
}
