// RUN: runnel-opt %s > %t
// RUN: runnel-opt %S/Inputs/shardy-1.17.0.mlirbc | diff - %t

// Shardy's ops stand between casts in bytecode, and CHLO's are composites.

module @shardy {
  sdy.mesh @mesh = <["x"=2, "y"=4], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>
  func.func @main(%x: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y":(2)2, ?}p1], replicated={"y":(1)2}>}) -> (tensor<4x8xf32> {mhlo.sharding = "{replicated}"}) {
    %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}, {}]>] out_shardings=[<@mesh, [{}, {?}]>] manual_axes={"x"} (%part: tensor<2x8xf32>) {
      %all = "stablehlo.all_gather"(%part) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>, replica_groups = dense<[[0, 4], [1, 5], [2, 6], [3, 7]]> : tensor<4x2xi64>, use_global_device_ids}> : (tensor<2x8xf32>) -> tensor<4x8xf32>
      sdy.return %all : tensor<4x8xf32>
    } : (tensor<4x8xf32>) -> tensor<4x8xf32>
    %1 = sdy.sharding_constraint %0 <@mesh, [{}, {"y"}], unreduced={"x"}> : tensor<4x8xf32>
    sdy.sharding_group %1 group_id=3 : tensor<4x8xf32>
    %2 = sdy.reshard %1 <mesh<["z"=8]>, [{}, {"z"}]> : tensor<4x8xf32>
    %3 = stablehlo.custom_call @other(%2) {sdy.sharding_rule = #sdy.op_sharding_rule<([i, jk])->([i, jk]) {i=4, j=2, k=4} need_replication={k}, custom>} : (tensor<4x8xf32>) -> tensor<4x8xf32>
    return %3 : tensor<4x8xf32>
  }
  func.func @recent(%x: tensor<4x4xf32>) -> tensor<4x2xi32> {
    %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false> : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    %1 = stablehlo.tanh %0 {result_accuracy = #stablehlo.result_accuracy<ulps = 5, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<4x4xf32>
    %2 = chlo.erf %1 : tensor<4x4xf32> -> tensor<4x4xf32>
    %3:2 = chlo.top_k(%2, k = 2) : tensor<4x4xf32> -> (tensor<4x2xf32>, tensor<4x2xi32>)
    return %3#1 : tensor<4x2xi32>
  }
}
