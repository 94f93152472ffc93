// Reading and writing at positions that are data. Some collide, and some are out of range.

!s = tensor<f64>
!i = tensor<i32>
!m = tensor<5x4xf64>
!windows = tensor<5x2x2xf64>
!rows = tensor<4x4xf64>

#windows = #stablehlo.scatter<update_window_dims = [1, 2], scatter_dims_to_operand_dims = [1, 0], index_vector_dim = 1>
#rows = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>

func.func @slices(%x: !m, %y: tensor<2x2xf64>, %one: !i) -> (!m, tensor<2x2xf64>) {
  %far = stablehlo.constant dense<9> : !i
  %0 = stablehlo.dynamic_slice %x, %one, %far, sizes = [2, 2] : (!m, !i, !i) -> tensor<2x2xf64>
  %1 = stablehlo.dynamic_slice %x, %one, %one, sizes = [2, 2] : (!m, !i, !i) -> tensor<2x2xf64>
  %2 = stablehlo.multiply %0, %y : tensor<2x2xf64>
  %3 = stablehlo.dynamic_update_slice %x, %2, %far, %one : (!m, tensor<2x2xf64>, !i, !i) -> !m
  return %3, %1 : !m, tensor<2x2xf64>
}

func.func private @corners() -> tensor<5x2xi32> {
  %0 = stablehlo.constant dense<[[0, 0], [1, 1], [3, -1], [0, 0], [7, 2]]> : tensor<5x2xi32>
  return %0 : tensor<5x2xi32>
}

func.func @gather(%x: !m, %sizes: tensor<2xi32>) -> (!windows, tensor<5x2xf64>) {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.gather"(%x, %corners) {slice_sizes = array<i64: 2, 2>, dimension_numbers =
    #stablehlo.gather<offset_dims = [1, 2], start_index_map = [1, 0], index_vector_dim = 1>} : (!m, tensor<5x2xi32>) -> !windows
  %1 = "stablehlo.dynamic_gather"(%x, %corners, %sizes) {dimension_numbers =
    #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0],
      start_index_map = [1], index_vector_dim = 2>} : (!m, tensor<5x2xi32>, tensor<2xi32>) -> tensor<5x2xf64>
  return %0, %1 : !windows, tensor<5x2xf64>
}

func.func @index_select(%x: tensor<2x3x4x2xf64>) -> tensor<2x3x3x2xf64> {
  %indices = stablehlo.constant dense<[[0, 0, 18446744073709551615], [2, 1, 3]]> : tensor<2x3xui64>
  %0 = "stablehlo.torch_index_select"(%x, %indices) {dim = 2, batch_dims = 1} : (tensor<2x3x4x2xf64>, tensor<2x3xui64>) -> tensor<2x3x3x2xf64>
  return %0 : tensor<2x3x3x2xf64>
}

func.func @scatter_add(%x: !m, %y: !windows) -> !m {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.scatter"(%x, %corners, %y) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.add %a, %b : !s
    stablehlo.return %r : !s
  }) {scatter_dimension_numbers = #windows} : (!m, tensor<5x2xi32>, !windows) -> !m
  return %0 : !m
}

func.func @scatter_subtract(%x: !m, %y: !windows) -> !m {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.scatter"(%x, %corners, %y) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.subtract %a, %b : !s
    stablehlo.return %r : !s
  }) {scatter_dimension_numbers = #windows} : (!m, tensor<5x2xi32>, !windows) -> !m
  return %0 : !m
}

func.func @scatter_multiply(%x: !m, %y: !windows) -> !m {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.scatter"(%x, %corners, %y) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.multiply %a, %b : !s
    stablehlo.return %r : !s
  }) {scatter_dimension_numbers = #windows} : (!m, tensor<5x2xi32>, !windows) -> !m
  return %0 : !m
}

func.func @scatter_minimum(%x: !m, %y: !windows) -> !m {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.scatter"(%x, %corners, %y) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.minimum %a, %b : !s
    stablehlo.return %r : !s
  }) {scatter_dimension_numbers = #windows} : (!m, tensor<5x2xi32>, !windows) -> !m
  return %0 : !m
}

func.func @scatter_maximum(%x: !m, %y: !windows) -> !m {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.scatter"(%x, %corners, %y) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.maximum %a, %b : !s
    stablehlo.return %r : !s
  }) {scatter_dimension_numbers = #windows} : (!m, tensor<5x2xi32>, !windows) -> !m
  return %0 : !m
}

func.func @scatter_replace(%x: !m, %y: !windows) -> !m {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.scatter"(%x, %corners, %y) ({
  ^bb0(%a: !s, %b: !s):
    stablehlo.return %b : !s
  }) {scatter_dimension_numbers = #windows} : (!m, tensor<5x2xi32>, !windows) -> !m
  return %0 : !m
}

func.func @scatter_general(%x: !m, %y: !windows) -> !m {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.scatter"(%x, %corners, %y) ({
  ^bb0(%a: !s, %b: !s):
    %p = stablehlo.sine %a : !s
    %q = stablehlo.multiply %p, %b : !s
    %r = stablehlo.add %q, %a : !s
    stablehlo.return %r : !s
  }) {scatter_dimension_numbers = #windows} : (!m, tensor<5x2xi32>, !windows) -> !m
  return %0 : !m
}

func.func @scatter_to_distinct_rows(%x: !m, %y: !m, %u: !rows, %v: !rows) -> (!m, !m, !m) {
  %rows = stablehlo.constant dense<[3, 200, 0, 4]> : tensor<4xui8>
  %0 = "stablehlo.scatter"(%x, %rows, %u) ({
  ^bb0(%a: !s, %b: !s):
    stablehlo.return %b : !s
  }) {scatter_dimension_numbers = #rows, unique_indices = true} : (!m, tensor<4xui8>, !rows) -> !m
  %1:2 = "stablehlo.scatter"(%x, %y, %rows, %u, %v) ({
  ^bb0(%a: !s, %c: !s, %b: !s, %d: !s):
    %p = stablehlo.multiply %a, %b : !s
    %q = stablehlo.multiply %c, %b : !s
    %r = stablehlo.add %q, %d : !s
    stablehlo.return %p, %r : !s, !s
  }) {scatter_dimension_numbers = #rows, unique_indices = true} : (!m, !m, tensor<4xui8>, !rows, !rows) -> (!m, !m)
  return %0, %1#0, %1#1 : !m, !m, !m
}

func.func @scatter_in_batches(%x: !m, %y: tensor<5x2xf64>) -> !m {
  %corners = call @corners() : () -> tensor<5x2xi32>
  %0 = "stablehlo.scatter"(%x, %corners, %y) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.multiply %a, %b : !s
    stablehlo.return %r : !s
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0],
      scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>} : (!m, tensor<5x2xi32>, tensor<5x2xf64>) -> !m
  return %0 : !m
}

func.func @sort(%x: !m, %y: !m) -> (!m, !m) {
  %0:2 = "stablehlo.sort"(%x, %y) ({
  ^bb0(%a: !s, %b: !s, %c: !s, %d: !s):
    %r = stablehlo.compare GT, %c, %d : (!s, !s) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }) {dimension = -2} : (!m, !m) -> (!m, !m)
  return %0#0, %0#1 : !m, !m
}

func.func private @is_less(%a: !s, %b: !s, %c: !i, %d: !i) -> tensor<i1> {
  %r = stablehlo.compare LT, %a, %b : (!s, !s) -> tensor<i1>
  return %r : tensor<i1>
}

func.func @top_k(%x: !m, %first: !s, %none: !i) -> (tensor<5x2xf64>, tensor<2x4xf64>) {
  %0:2 = chlo.top_k(%x, k = 2) : !m -> (tensor<5x2xf64>, tensor<5x2xi32>)
  %rows = stablehlo.iota dim = 0 : tensor<5x4xi32>
  %1:2 = stablehlo.custom_call @ApproxTopK(%x, %rows, %first, %none)
    {called_computations = [@is_less], mhlo.backend_config = {reduction_dim = 0, top_k = 2}}
    : (!m, tensor<5x4xi32>, !s, !i) -> (tensor<2x4xf64>, tensor<2x4xi32>)
  return %0#0, %1#0 : tensor<5x2xf64>, tensor<2x4xf64>
}
