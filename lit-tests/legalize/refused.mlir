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

// -----

func.func @least(%x: tensor<4xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{cannot be compiled with 'largest = false'}}
  %0:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 2 : i64, largest = false}}
      : (tensor<4xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %0#0 : tensor<2xf32>
}

// -----

func.func private @on_integers(%a: tensor<i32>, %b: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare GT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %0 : tensor<i1>
}

func.func @wrong_comparator(%x: tensor<4xf32>, %initial: tensor<f32>) -> tensor<2xf32> {
  // expected-error @+1 {{needs a comparator from two scalars of each input to a boolean}}
  %0 = stablehlo.custom_call @ApproxTopK(%x, %initial)
      {called_computations = [@on_integers], mhlo.backend_config = {reduction_dim = 0 : i64}}
      : (tensor<4xf32>, tensor<f32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @doubling_calls() {
  // expected-error @+1 {{@f20 has more than 2097152 ops once its calls are inlined}}
  call @f20() : () -> ()
  return
}
func.func private @f20() { call @f19() : () -> () call @f19() : () -> () return }
func.func private @f19() { call @f18() : () -> () call @f18() : () -> () return }
func.func private @f18() { call @f17() : () -> () call @f17() : () -> () return }
func.func private @f17() { call @f16() : () -> () call @f16() : () -> () return }
func.func private @f16() { call @f15() : () -> () call @f15() : () -> () return }
func.func private @f15() { call @f14() : () -> () call @f14() : () -> () return }
func.func private @f14() { call @f13() : () -> () call @f13() : () -> () return }
func.func private @f13() { call @f12() : () -> () call @f12() : () -> () return }
func.func private @f12() { call @f11() : () -> () call @f11() : () -> () return }
func.func private @f11() { call @f10() : () -> () call @f10() : () -> () return }
func.func private @f10() { call @f9() : () -> () call @f9() : () -> () return }
func.func private @f9() { call @f8() : () -> () call @f8() : () -> () return }
func.func private @f8() { call @f7() : () -> () call @f7() : () -> () return }
func.func private @f7() { call @f6() : () -> () call @f6() : () -> () return }
func.func private @f6() { call @f5() : () -> () call @f5() : () -> () return }
func.func private @f5() { call @f4() : () -> () call @f4() : () -> () return }
func.func private @f4() { call @f3() : () -> () call @f3() : () -> () return }
func.func private @f3() { call @f2() : () -> () call @f2() : () -> () return }
func.func private @f2() { call @f1() : () -> () call @f1() : () -> () return }
func.func private @f1() { call @f0() : () -> () call @f0() : () -> () return }
func.func private @f0() { return }
