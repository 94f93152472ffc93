// RUN: runnel-opt %s --partition=2 --verify-diagnostics

func.func @main(%x: tensor<4xf32>) -> tensor<f32> {
  // expected-error @+1 {{only gives a sharding, so cannot turn tensor<4xf32> into tensor<f32>}}
  %y = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[2]0,1}"} : (tensor<4xf32>) -> tensor<f32>
  return %y : tensor<f32>
}
