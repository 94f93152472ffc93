// RUN: runnel-opt %s --stablehlo-to-ein --split-input-file --verify-diagnostics

func.func @unknown_call(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{cannot be compiled: @mystery is unknown}}
  %0 = stablehlo.custom_call @mystery(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @infeed(%token: !stablehlo.token) -> tensor<f32> {
  // expected-error @+1 {{there is no host to exchange data with}}
  %0:2 = "stablehlo.infeed"(%token) : (!stablehlo.token) -> (tensor<f32>, !stablehlo.token)
  return %0#0 : tensor<f32>
}

// -----

// expected-error @+1 {{the shape of tensor<?xf32> is unknown}}
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// -----

func.func @recursive(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{@recursive is recursive}}
  %0 = call @recursive(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @wrong_results(%x: tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<2xf32>) {
  // expected-error @+1 {{gives tensor<3xf32> where tensor<2xf32> is declared}}
  %0:2 = stablehlo.custom_call @Qr(%x) : (tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<2xf32>)
  return %0#0, %0#1 : tensor<3x3xf32>, tensor<2xf32>
}
