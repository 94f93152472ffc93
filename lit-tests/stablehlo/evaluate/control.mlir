// RUN: runnel check --backend interpreter %s
// RUN: runnel check --backend cpu %s

// Control flow, calls, tuples, tokens, foreign ops and the checks themselves.

sdy.mesh @mesh = <["x"=1]>

func.func private @double(%x: tensor<i32>) -> tensor<i32> {
  %0 = stablehlo.add %x, %x : tensor<i32>
  return %0 : tensor<i32>
}

func.func @loop() {
  %one = arith.constant dense<1> : tensor<i32>
  %limit = stablehlo.constant dense<100> : tensor<i32>
  %0 = stablehlo.while(%x = %one) : tensor<i32>
  cond {
    %1 = stablehlo.compare LT, %x, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  } do {
    %1 = func.call @double(%x) : (tensor<i32>) -> tensor<i32>
    stablehlo.return %1 : tensor<i32>
  }
  check.expect_eq_const %0, dense<128> : tensor<i32>
  return
}

func.func @branches() {
  %index = stablehlo.constant dense<-3> : tensor<i32>
  %true = stablehlo.constant dense<true> : tensor<i1>
  %0 = "stablehlo.case"(%index) ({
    stablehlo.return %index : tensor<i32>
  }, {
    %1 = stablehlo.composite "test.double" %index {decomposition = @double} : (tensor<i32>) -> tensor<i32>
    stablehlo.return %1 : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  %2 = "stablehlo.if"(%true) ({
    stablehlo.return %0 : tensor<i32>
  }, {
    stablehlo.return %index : tensor<i32>
  }) : (tensor<i1>) -> tensor<i32>
  check.expect_eq_const %2, dense<-6> : tensor<i32>
  return
}

func.func @ops_that_pass_a_value_on() {
  %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %0 = stablehlo.create_token : !stablehlo.token
  %1 = stablehlo.after_all %0 : !stablehlo.token
  %2 = stablehlo.tuple %1, %x : tuple<!stablehlo.token, tensor<2xi32>>
  %3 = stablehlo.get_tuple_element %2[1] : (tuple<!stablehlo.token, tensor<2xi32>>) -> tensor<2xi32>
  %4 = stablehlo.optimization_barrier %3 : tensor<2xi32>
  %5 = tensor.cast %4 : tensor<2xi32> to tensor<?xi32>
  %6 = tensor.cast %5 : tensor<?xi32> to tensor<2xi32>
  %7 = sdy.sharding_constraint %6 <@mesh, [{"x"}]> : tensor<2xi32>
  %8 = sdy.reshard %7 <@mesh, [{}]> : tensor<2xi32>
  sdy.sharding_group %8 group_id=0 : tensor<2xi32>
  %9 = sdy.manual_computation(%8) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x", ?}]>] manual_axes={"x"} (%part: tensor<2xi32>) {
    %negated = stablehlo.negate %part : tensor<2xi32>
    sdy.return %negated : tensor<2xi32>
  } : (tensor<2xi32>) -> tensor<2xi32>
  %10 = stablehlo.negate %9 : tensor<2xi32>
  check.expect_eq %10, %x : tensor<2xi32>
  return
}

func.func @asynchronous() {
  %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %0 = "stablehlo.async_start"(%x) ({
  ^bb0(%y: tensor<2xi32>):
    %1 = stablehlo.slice %y [1:2] : (tensor<2xi32>) -> tensor<1xi32>
    stablehlo.return %1 : tensor<1xi32>
  }) : (tensor<2xi32>) -> !stablehlo.future<tensor<1xi32>>
  %2 = "stablehlo.async_done"(%0) : (!stablehlo.future<tensor<1xi32>>) -> tensor<1xi32>
  check.expect_eq_const %2, dense<2> : tensor<1xi32>
  return
}

func.func @the_only_process() {
  %0 = stablehlo.replica_id : tensor<ui32>
  %1 = stablehlo.partition_id : tensor<ui32>
  check.expect_eq_const %0, dense<0> : tensor<ui32>
  check.expect_eq %0, %1 : tensor<ui32>
  return
}

func.func @almost_equal_at_the_edges() {
  %zeros = stablehlo.constant dense<[0.0, -0.0, 0.0, -0.0]> : tensor<4xf32>
  check.expect_almost_eq_const %zeros, dense<[-0.0, 0.0, 1.0e-9, -1.0e-9]> : tensor<4xf32>
  %others = stablehlo.constant dense<[0x7FC00000, 0x7F800000, 0xFF800000]> : tensor<3xf32>
  check.expect_almost_eq_const %others, dense<[0xFFC00001, 0x7F800000, 0xFF800000]> : tensor<3xf32>
  return
}

func.func @tolerances() {
  %x = stablehlo.constant dense<0x3F800000> : tensor<f32>
  %y = stablehlo.constant dense<0x3F800003> : tensor<f32>
  check.expect_almost_eq %x, %y : tensor<f32>
  check.expect_close %x, %y, max_ulp_difference = 3, min_ulp_difference = 3 : tensor<f32>, tensor<f32>
  stablehlo.custom_call @check.expect_close(%x, %y) {has_side_effect = true} : (tensor<f32>, tensor<f32>) -> ()
  return
}
