// Ops that move elements by fixed amounts.

!s = tensor<f64>
!m = tensor<3x4xf64>

func.func @broadcasts(%x: tensor<3x1x2x4xf64>) -> (tensor<2x5x4x2x3xf64>, tensor<2x3x1x2x4xf64>) {
  %0 = stablehlo.broadcast_in_dim %x, dims = [4, 1, 0, 2] : (tensor<3x1x2x4xf64>) -> tensor<2x5x4x2x3xf64>
  %1 = stablehlo.broadcast %x, sizes = [2] : (tensor<3x1x2x4xf64>) -> tensor<2x3x1x2x4xf64>
  return %0, %1 : tensor<2x5x4x2x3xf64>, tensor<2x3x1x2x4xf64>
}

func.func @rearrangements(%x: tensor<2x3x4xf64>) -> tensor<4x6xf64> {
  %0 = stablehlo.transpose %x, dims = [1, 2, 0] : (tensor<2x3x4xf64>) -> tensor<3x4x2xf64>
  %1 = stablehlo.reverse %0, dims = [0, 2] : tensor<3x4x2xf64>
  %2 = stablehlo.reshape %1 : (tensor<3x4x2xf64>) -> tensor<4x6xf64>
  %3 = stablehlo.iota dim = 1 : tensor<4x6xf64>
  %4 = stablehlo.multiply %2, %3 : tensor<4x6xf64>
  return %4 : tensor<4x6xf64>
}

func.func @pieces(%x: !m, %none: tensor<3x0xf64>, %y: tensor<3x3xf64>) -> (tensor<1x3xf64>, tensor<0x4xf64>) {
  %0 = stablehlo.concatenate %x, %none, %y, %x, dim = 1 : (!m, tensor<3x0xf64>, tensor<3x3xf64>, !m) -> tensor<3x11xf64>
  %1 = stablehlo.slice %0 [1:3:5, 2:10:3] : (tensor<3x11xf64>) -> tensor<1x3xf64>
  %2 = stablehlo.slice %x [1:1, 0:4] : (!m) -> tensor<0x4xf64>
  return %1, %2 : tensor<1x3xf64>, tensor<0x4xf64>
}

func.func @pad(%x: !m, %filler: !s, %none: tensor<0xf64>) -> (tensor<6x9xf64>, tensor<3xf64>) {
  %0 = stablehlo.pad %x, %filler, low = [-1, 1], high = [2, -2], interior = [1, 2] : (!m, !s) -> tensor<6x9xf64>
  %1 = stablehlo.pad %none, %filler, low = [1], high = [2], interior = [3] : (tensor<0xf64>, !s) -> tensor<3xf64>
  return %0, %1 : tensor<6x9xf64>, tensor<3xf64>
}

func.func @shapes_as_operands(%x: !m) -> tensor<2x12xf64> {
  %flat = stablehlo.constant dense<[12]> : tensor<1xi64>
  %wide = stablehlo.constant dense<[2, 12]> : tensor<2xi64>
  %0 = stablehlo.dynamic_reshape %x, %flat : (!m, tensor<1xi64>) -> tensor<12xf64>
  %1 = stablehlo.dynamic_broadcast_in_dim %0, %wide, dims = [1] : (tensor<12xf64>, tensor<2xi64>) -> tensor<2x12xf64>
  return %1 : tensor<2x12xf64>
}

// An integer argument is 1.
func.func @amounts_as_data(%x: !m, %filler: !s, %ones: tensor<2xi32>) -> (tensor<7x9xf64>, tensor<1x2xf64>) {
  %0 = stablehlo.dynamic_pad %x, %filler, %ones, %ones, %ones : (!m, !s, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<7x9xf64>
  %limit = stablehlo.constant dense<[3, 4]> : tensor<2xi32>
  %strides = stablehlo.constant dense<2> : tensor<2xi32>
  %1 = stablehlo.real_dynamic_slice %x, %ones, %limit, %strides : (!m, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x2xf64>
  return %0, %1 : tensor<7x9xf64>, tensor<1x2xf64>
}

func.func @annotations(%x: !m, %y: !s) -> (!m, !s) {
  %0:2 = stablehlo.optimization_barrier %x, %y : !m, !s
  %1 = stablehlo.custom_call @Sharding(%0#0) : (!m) -> !m
  return %1, %0#1 : !m, !s
}
