// RUN: runnel-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error@+1 {{needs one shape for tensor<2xf32>, tensor<3xf32> (C1)}}
  %0 = stablehlo.add %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error@+1 {{needs one shape for tensor<2xf32>, tensor<3xf32> (C2)}}
  %0 = stablehlo.compare LT, %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xi1>
  return
}

// -----

func.func @f(%p: tensor<i1>, %x: tensor<f32>) {
  // expected-error@+1 {{for both branches (C1, C2)}}
  %0 = "stablehlo.if"(%p) ({
    stablehlo.return %x : tensor<f32>
  }, {
    stablehlo.return %p : tensor<i1>
  }) : (tensor<i1>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error@+1 {{needs elements that are float or complex, not i32}}
  %0 = stablehlo.sqrt %x : tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{repeats 1 in permutation (C2)}}
  %0 = stablehlo.transpose %x, dims = [1, 1] : (tensor<2x3xf32>) -> tensor<3x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{but gives (tensor<3x2xf32>)}}
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{not within dimension 0 of tensor<2xf32> (C3)}}
  %0 = stablehlo.slice %x [1:3] : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{as many elements in tensor<3xf32> as in tensor<2xf32> (C2)}}
  %0 = stablehlo.reshape %x : (tensor<2xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{needs the same sizes for contracting dimensions}}
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
    : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %v: tensor<f32>) {
  // expected-error@+1 {{has -1 in dimensions, outside [0, 1) (C4, C5)}}
  %0 = stablehlo.reduce(%x init: %v) applies stablehlo.add across dimensions = [-1]
    : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{needs the attribute 'dimensions'}}
  %0 = "stablehlo.reverse"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{has 1 operands, but takes (lhs, rhs)}}
  %0 = "stablehlo.add"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{has the unknown field 'lhs'}}
  %0 = stablehlo.abs %x {a = #stablehlo.dot<lhs = [0]>} : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{quantised types are not supported}}
  %0 = stablehlo.uniform_quantize %x : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{sparse tensors are not supported}}
  %0 = stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xf32, #sparse_tensor.encoding<{}>>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{unknown type !stablehlo.tokn}}
  %0 = stablehlo.create_token : !stablehlo.tokn
  return
}
