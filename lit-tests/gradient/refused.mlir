// RUN: runnel-opt %s --split-input-file --verify-diagnostics --vjp

func.func @main(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{'stablehlo.while' op has no gradient: its trip count depends on data}}
  %y = stablehlo.while(%h = %x) : tensor<f32>
  cond {
    %more = stablehlo.compare LT, %h, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %twice = stablehlo.add %h, %h : tensor<f32>
    stablehlo.return %twice : tensor<f32>
  }
  return %y : tensor<f32>
}

// -----

func.func private @inner(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{has no gradient: none is registered for @vendor}}
  %y = stablehlo.custom_call @vendor(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = call @inner(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

!a = tensor<3x2xf32>
func.func @main(%a: !a) -> tensor<3x3xf32> {
  // expected-error @+1 {{has no gradient through the full singular vectors of a matrix that is not square}}
  %r:5 = stablehlo.custom_call @lapack_sgesdd_ffi(%a) {mhlo.backend_config = {mode = 65 : ui8}}
    : (!a) -> (!a, tensor<2xf32>, tensor<3x3xf32>, tensor<2x2xf32>, tensor<i32>)
  return %r#2 : tensor<3x3xf32>
}

// -----

// expected-error @+1 {{needs the shape of that input}}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}
