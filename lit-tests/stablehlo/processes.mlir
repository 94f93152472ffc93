// RUN: runnel-opt %s | runnel-opt | FileCheck %s

// The ops that talk to other processes or to the host.

!v = tensor<2xf32>
!s = tensor<f32>
#pair = dense<[[0, 1]]> : tensor<1x2xi64>
#channel = #stablehlo.channel_handle<handle = 1, type = 1>

func.func @collectives(%x: !v) -> !v {
  // CHECK: "stablehlo.all_gather"(%arg0) <{all_gather_dim = 0 : i64, replica_groups = dense<{{\[\[}}0, 1]]>
  %0 = "stablehlo.all_gather"(%x) {all_gather_dim = 0, replica_groups = #pair} : (!v) -> tensor<4xf32>
  %1 = "stablehlo.reduce_scatter"(%0) ({
  ^bb0(%a: !s, %b: !s):
    stablehlo.return %a : !s
  }) {scatter_dimension = 0, replica_groups = #pair} : (tensor<4xf32>) -> !v
  %2 = "stablehlo.all_reduce"(%1) ({
  ^bb0(%a: !s, %b: !s):
    stablehlo.return %a : !s
  }) {replica_groups = #pair} : (!v) -> !v
  %3 = "stablehlo.collective_reduce"(%2) ({
  ^bb0(%a: !s, %b: !s):
    stablehlo.return %a : !s
  }) {replica_groups = #pair} : (!v) -> !v
  %4 = "stablehlo.all_to_all"(%3)
    {split_dimension = 0, concat_dimension = 0, split_count = 2, replica_groups = #pair} : (!v) -> !v
  %5 = "stablehlo.collective_broadcast"(%4) {replica_groups = #pair} : (!v) -> !v
  %6 = "stablehlo.collective_permute"(%5) {source_target_pairs = #pair} : (!v) -> !v
  %7 = "stablehlo.cross-replica-sum"(%6) {replica_groups = #pair} : (!v) -> !v
  return %7 : !v
}

func.func @transfers(%x: !v, %token: !stablehlo.token) {
  // CHECK: "stablehlo.send"(%arg0, %arg1) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>}>
  %0 = "stablehlo.send"(%x, %token) {channel_handle = #channel} : (!v, !stablehlo.token) -> !stablehlo.token
  %1:2 = "stablehlo.recv"(%0) {channel_handle = #channel} : (!stablehlo.token) -> (!v, !stablehlo.token)
  %2 = "stablehlo.outfeed"(%1#0, %1#1) : (!v, !stablehlo.token) -> !stablehlo.token
  %3:2 = "stablehlo.infeed"(%2) : (!stablehlo.token) -> (!v, !stablehlo.token)
  return
}

func.func @two_replicas(%x: !v) {
  // CHECK: programs = {{\[\[}}@collectives], [@collectives]]
  %0:2 = "interpreter.run_parallel"(%x, %x) {programs = [[@collectives], [@collectives]]} : (!v, !v) -> (!v, !v)
  return
}
