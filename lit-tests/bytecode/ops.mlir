// RUN: runnel-opt %s > %t
// RUN: runnel-opt %S/Inputs/ops-1.17.0.mlirbc | diff - %t
// RUN: runnel-opt %S/Inputs/ops-1.13.7.mlirbc | diff - %t
// RUN: runnel-opt < %S/Inputs/ops-0.9.0.mlirbc | diff - %t

// Bytecode of each version gives the IR that its text does. Inputs/generate.py writes the files.

module @ops attributes {mhlo.num_partitions = 1 : i32, tool.note = ["a", 1.5 : f16, -3 : i8, unit, @main]} {
  func.func public @main(%x: tensor<2x3xf32> {tf.aliasing_output = 0 : i32}, %y: tensor<3x3xf32>) -> (tensor<2x3xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0], precision = [HIGHEST, DEFAULT] : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
    %1 = stablehlo.exponential %0 : tensor<2x3xf32>
    %2 = stablehlo.compare LT, %1, %x, TOTALORDER : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
    %3 = stablehlo.select %2, %x, %1 : tensor<2x3xi1>, tensor<2x3xf32>
    %4 = call @move(%3) : (tensor<2x3xf32>) -> tensor<2x3xf32>
    return %4 : tensor<2x3xf32>
  }
  func.func private @move(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %c = stablehlo.constant dense<-0.0> : tensor<f32>
    %0 = stablehlo.pad %x, %c, low = [1, -1], high = [0, 1], interior = [1, 0] : (tensor<2x3xf32>, tensor<f32>) -> tensor<4x3xf32>
    %1 = stablehlo.slice %0 [0:4:2, 0:3] : (tensor<4x3xf32>) -> tensor<2x3xf32>
    %2 = stablehlo.transpose %1, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %3 = stablehlo.reduce(%2 init: %c) applies stablehlo.add across dimensions = [1] : (tensor<3x2xf32>, tensor<f32>) -> tensor<3xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
    %5 = stablehlo.reduce_precision %4, format = e5m10 : tensor<2x3xf32>
    return %5 : tensor<2x3xf32>
  }
  func.func @constants() -> (tensor<9xi1>, tensor<40xi1>, tensor<3xi4>, tensor<2xui64>, tensor<2xbf16>, tensor<complex<f64>>, tensor<0x2xf8E5M2>) {
    %0 = stablehlo.constant dense<[true, false, false, true, true, false, true, false, true]> : tensor<9xi1>
    %1 = stablehlo.constant dense<true> : tensor<40xi1>
    %2 = stablehlo.constant dense<[-8, 0, 7]> : tensor<3xi4>
    %3 = stablehlo.constant dense<[18446744073709551615, 1]> : tensor<2xui64>
    %4 = stablehlo.constant dense<[0x7FC1, 2.5]> : tensor<2xbf16>
    %5 = stablehlo.constant dense<(1.0, -2.0)> : tensor<complex<f64>>
    %6 = stablehlo.constant dense<> : tensor<0x2xf8E5M2>
    return %0, %1, %2, %3, %4, %5, %6 : tensor<9xi1>, tensor<40xi1>, tensor<3xi4>, tensor<2xui64>, tensor<2xbf16>, tensor<complex<f64>>, tensor<0x2xf8E5M2>
  }
  func.func @windows(%x: tensor<1x8x2xf32>, %k: tensor<3x2x2xf32>, %zero: tensor<f32>) -> tensor<1x2x2xf32> {
    %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[1, 0]], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x2xf32>, tensor<3x2x2xf32>) -> tensor<1x4x2xf32>
    %1 = "stablehlo.reduce_window"(%0, %zero) <{window_dimensions = array<i64: 1, 2, 1>, window_strides = array<i64: 1, 2, 1>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %m = stablehlo.maximum %a, %b : tensor<f32>
      stablehlo.return %m : tensor<f32>
    }) : (tensor<1x4x2xf32>, tensor<f32>) -> tensor<1x2x2xf32>
    return %1 : tensor<1x2x2xf32>
  }
  func.func @indexing(%x: tensor<4x3xf32>, %i: tensor<2x1xi32>) -> tensor<4x3xf32> {
    %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}> : (tensor<4x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
    %1 = "stablehlo.scatter"(%x, %i, %0) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      stablehlo.return %b : tensor<f32>
    }) : (tensor<4x3xf32>, tensor<2x1xi32>, tensor<2x3xf32>) -> tensor<4x3xf32>
    %2 = "stablehlo.sort"(%1) <{dimension = 0 : i64, is_stable = true}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %less = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1>
    }) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    return %2 : tensor<4x3xf32>
  }
  func.func @library(%a: tensor<4x4xf32>, %state: tensor<2xui64>) -> (tensor<4x3xcomplex<f32>>, tensor<3xui32>) {
    %0 = stablehlo.cholesky %a, lower = true : tensor<4x4xf32>
    %1 = "stablehlo.triangular_solve"(%0, %a) <{left_side = true, lower = false, transpose_a = #stablehlo<transpose ADJOINT>, unit_diagonal = false}> : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    %2 = stablehlo.custom_call @other(%1) {api_version = 2 : i32, backend_config = "\FF\00", called_computations = [@move], has_side_effect = true, operand_layouts = [dense<[0, 1]> : tensor<2xindex>], output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>], result_layouts = [dense<[0, 1]> : tensor<2xindex>]} : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %3 = stablehlo.fft %2, type = RFFT, length = [4] : (tensor<4x4xf32>) -> tensor<4x3xcomplex<f32>>
    %4:2 = stablehlo.rng_bit_generator %state, algorithm = PHILOX : (tensor<2xui64>) -> (tensor<2xui64>, tensor<3xui32>)
    return %3, %4#1 : tensor<4x3xcomplex<f32>>, tensor<3xui32>
  }
  // The inner regions use values of both the regions around them.
  func.func @control(%n: tensor<i32>, %t: !stablehlo.token, %d: tensor<?x2xf32, #stablehlo.bounds<5, ?>>) -> tuple<tensor<i32>, !stablehlo.token> {
    %size = stablehlo.get_dimension_size %d, dim = 0 : (tensor<?x2xf32, #stablehlo.bounds<5, ?>>) -> tensor<i32>
    %0 = stablehlo.while(%i = %size) : tensor<i32>
    cond {
      %more = stablehlo.compare NE, %i, %n, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %next = "stablehlo.case"(%i) ({
        %sum = stablehlo.add %i, %size : tensor<i32>
        stablehlo.return %sum : tensor<i32>
      }, {
        stablehlo.return %n : tensor<i32>
      }) : (tensor<i32>) -> tensor<i32>
      stablehlo.return %next : tensor<i32>
    }
    %1 = stablehlo.tuple %0, %t : tuple<tensor<i32>, !stablehlo.token>
    return %1 : tuple<tensor<i32>, !stablehlo.token>
  }
}
