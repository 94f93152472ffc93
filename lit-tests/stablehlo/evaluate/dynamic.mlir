// RUN: runnel check --backend interpreter %s
// RUN: runnel check --backend cpu %s

// Ops whose shapes are operands.

func.func @dynamic_broadcast_in_dim() {
  %x = stablehlo.constant dense<7> : tensor<i32>
  %n = stablehlo.constant dense<[2]> : tensor<1xi64>
  %r = stablehlo.dynamic_broadcast_in_dim %x, %n, dims = [] : (tensor<i32>, tensor<1xi64>) -> tensor<2xi32>
  check.expect_eq_const %r, dense<7> : tensor<2xi32>
  return
}

func.func @dynamic_iota() {
  %n = stablehlo.constant dense<[3]> : tensor<1xi64>
  %r = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi64>) -> tensor<3xi32>
  check.expect_eq_const %r, dense<[0, 1, 2]> : tensor<3xi32>
  return
}

func.func @dynamic_reshape() {
  %x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %n = stablehlo.constant dense<[3, 1]> : tensor<2xi64>
  %r = stablehlo.dynamic_reshape %x, %n : (tensor<3xi32>, tensor<2xi64>) -> tensor<3x1xi32>
  check.expect_eq_const %r, dense<[[1], [2], [3]]> : tensor<3x1xi32>
  return
}

func.func @dynamic_pad() {
  %x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %v = stablehlo.constant dense<9> : tensor<i32>
  %low = stablehlo.constant dense<[1]> : tensor<1xi64>
  %high = stablehlo.constant dense<[-1]> : tensor<1xi64>
  %gap = stablehlo.constant dense<[0]> : tensor<1xi64>
  %r = stablehlo.dynamic_pad %x, %v, %low, %high, %gap
    : (tensor<3xi32>, tensor<i32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<3xi32>
  check.expect_eq_const %r, dense<[9, 1, 2]> : tensor<3xi32>
  return
}

func.func @real_dynamic_slice() {
  %x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %start = stablehlo.constant dense<[0]> : tensor<1xi64>
  %limit = stablehlo.constant dense<[3]> : tensor<1xi64>
  %stride = stablehlo.constant dense<[2]> : tensor<1xi64>
  %r = stablehlo.real_dynamic_slice %x, %start, %limit, %stride
    : (tensor<3xi32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<2xi32>
  check.expect_eq_const %r, dense<[1, 3]> : tensor<2xi32>
  return
}

func.func @dynamic_gather() {
  %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %i = stablehlo.constant dense<[1]> : tensor<1xi64>
  %n = stablehlo.constant dense<[1, 2]> : tensor<2xi64>
  %r = "stablehlo.dynamic_gather"(%x, %i, %n) {
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>
  } : (tensor<2x3xi32>, tensor<1xi64>, tensor<2xi64>) -> tensor<1x2xi32>
  check.expect_eq_const %r, dense<[[4, 5]]> : tensor<1x2xi32>
  return
}

func.func @dynamic_conv() {
  %x = stablehlo.constant dense<[[[1], [2], [3]]]> : tensor<1x3x1xi32>
  %k = stablehlo.constant dense<[[[10]], [[1]]]> : tensor<2x1x1xi32>
  %p = stablehlo.constant dense<[[1, 0]]> : tensor<1x2xi64>
  %r = "stablehlo.dynamic_conv"(%x, %k, %p) {
    dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
    feature_group_count = 1, batch_group_count = 1
  } : (tensor<1x3x1xi32>, tensor<2x1x1xi32>, tensor<1x2xi64>) -> tensor<1x3x1xi32>
  check.expect_eq_const %r, dense<[[[1], [12], [23]]]> : tensor<1x3x1xi32>
  return
}

func.func @get_dimension_size() {
  %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %r = stablehlo.get_dimension_size %x, dim = 1 : (tensor<2x3xi32>) -> tensor<i32>
  check.expect_eq_const %r, dense<3> : tensor<i32>
  return
}

func.func @set_dimension_size() {
  %x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %n = stablehlo.constant dense<2> : tensor<i32>
  %r = stablehlo.set_dimension_size %x, %n, dim = 0 : (tensor<3xi32>, tensor<i32>) -> tensor<2xi32>
  check.expect_eq_const %r, dense<[1, 2]> : tensor<2xi32>
  return
}

func.func @a_dynamic_type_inside_a_static_function() {
  %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %hidden = tensor.cast %x : tensor<2x3xi32> to tensor<?x?xi32>
  %turned = stablehlo.transpose %hidden, dims = [1, 0] : (tensor<?x?xi32>) -> tensor<?x?xi32>
  %shown = tensor.cast %turned : tensor<?x?xi32> to tensor<3x2xi32>
  check.expect_eq_const %shown, dense<[[1, 4], [2, 5], [3, 6]]> : tensor<3x2xi32>
  return
}
