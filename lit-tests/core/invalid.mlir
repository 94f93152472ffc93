// RUN: runnel-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error@+1 {{unknown op 'nothing.here'}}
  %0 = nothing.here
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{%y is not defined}}
  %0 = stablehlo.abs %y : tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{operand #0 has type tensor<f32>, not tensor<f64>}}
  %0 = stablehlo.abs %x : tensor<f64>
  return
}

// -----

func.func @f(%0: tensor<f32>) {
  // expected-error@+1 {{%0 is defined twice}}
  %0 = stablehlo.abs %0 : tensor<f32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{refers to @g, which is not a function}}
  %0 = call @g() : () -> tensor<f32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{does not have the shape of tensor<3xi32>}}
  %0 = stablehlo.constant dense<[1, 2]> : tensor<3xi32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{expected a value of type i8}}
  %0 = stablehlo.constant dense<256> : tensor<i8>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{overflows 64 bits}}
  %0 = stablehlo.constant dense<0> : tensor<4294967296x4294967296xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<3xf32> {
  // expected-error@+1 {{returns (tensor<2xf32>), but @f gives (tensor<3xf32>)}}
  stablehlo.return %x : tensor<2xf32>
}

// -----

func.func @f() {
  %0 = stablehlo.constant dense<[[1, 2], // A comment may hold > and :
    // expected-error@+1 {{invalid syntax in a list of elements}}
    [3 4]]> : tensor<2x2xi8>
  return
}

// -----

func.func @f() {
  %0 = stablehlo.constant dense<[[1, 2],
    // expected-error@+1 {{invalid syntax in an attribute}}
    [3, 4]] : tensor<2x2xi8>
  return
}
