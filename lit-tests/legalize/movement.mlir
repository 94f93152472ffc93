// RUN: runnel-opt %s --stablehlo-to-ein --ein-simplify | FileCheck %s

// CHECK-LABEL: @views_vanish
// CHECK-NEXT: r[i, j, l] = -a[3 * j + 2 - l, 1]>
// CHECK-NEXT: return
func.func @views_vanish(%x: tensor<6x4xf32>) -> tensor<5x2x3xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<6x4xf32>) -> tensor<4x6xf32>
  %1 = stablehlo.slice %0 [1:2, 0:6] : (tensor<4x6xf32>) -> tensor<1x6xf32>
  %2 = stablehlo.reshape %1 : (tensor<1x6xf32>) -> tensor<2x3xf32>
  %3 = stablehlo.reverse %2, dims = [1] : tensor<2x3xf32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [1, 2] : (tensor<2x3xf32>) -> tensor<5x2x3xf32>
  %5 = stablehlo.negate %4 : tensor<5x2x3xf32>
  return %5 : tensor<5x2x3xf32>
}

// CHECK-LABEL: @pad
// CHECK: let t0 = floor_div(i, 2);
// CHECK-NEXT: r[i] = select(and(ge(t0, 1), eq(modulo(i, 2), 0)), a[t0 - 1], b[])>
func.func @pad(%x: tensor<4xf32>, %filler: tensor<f32>) -> tensor<9xf32> {
  %0 = stablehlo.pad %x, %filler, low = [2], high = [0], interior = [1] : (tensor<4xf32>, tensor<f32>) -> tensor<9xf32>
  return %0 : tensor<9xf32>
}

// CHECK-LABEL: @slice_of_one_piece
// CHECK-NEXT: r[i] = select(lt(i, 4), a[i], b[i - 4])>
// CHECK-NEXT: return %0, %arg1
func.func @slice_of_one_piece(%x: tensor<4xf32>, %y: tensor<3xf32>) -> (tensor<7xf32>, tensor<3xf32>) {
  %0 = stablehlo.concatenate %x, %y, dim = 0 : (tensor<4xf32>, tensor<3xf32>) -> tensor<7xf32>
  %1 = stablehlo.slice %0 [4:7] : (tensor<7xf32>) -> tensor<3xf32>
  return %0, %1 : tensor<7xf32>, tensor<3xf32>
}

// CHECK-LABEL: @gather_through_iotas
// CHECK-NEXT: r[i] = a[i, i]>
// CHECK-NEXT: return
func.func @gather_through_iotas(%x: tensor<5x5xf32>) -> tensor<5xf32> {
  %i = stablehlo.iota dim = 0 : tensor<5x1xi32>
  %both = stablehlo.concatenate %i, %i, dim = 1 : (tensor<5x1xi32>, tensor<5x1xi32>) -> tensor<5x2xi32>
  %0 = "stablehlo.gather"(%x, %both) {
    dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 1>
  } : (tensor<5x5xf32>, tensor<5x2xi32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @starts_are_clamped
// CHECK: r[i] = b[min(max(i64(a[]), 0), 7) + i]>
// CHECK-NEXT: ein.update(%arg1, %0, %arg0) {{.*}} r[min(max(i64(a[]), 0), 7) + i] = b[i]>
func.func @starts_are_clamped(%x: tensor<10xf32>, %start: tensor<i32>) -> tensor<10xf32> {
  %0 = stablehlo.dynamic_slice %x, %start, sizes = [3] : (tensor<10xf32>, tensor<i32>) -> tensor<3xf32>
  %1 = stablehlo.dynamic_update_slice %x, %0, %start : (tensor<10xf32>, tensor<3xf32>, tensor<i32>) -> tensor<10xf32>
  return %1 : tensor<10xf32>
}

// CHECK-LABEL: @scatter_rows
// CHECK-NEXT: ein.update{{.*}} for ordered i:6, j:4;
// CHECK: r[t0, j] = r[t0, j] + b[i, j] if and(ge(t0, 0), lt(t0, 9))>
func.func @scatter_rows(%x: tensor<9x4xf32>, %rows: tensor<6xi32>, %updates: tensor<6x4xf32>) -> tensor<9x4xf32> {
  %0 = "stablehlo.scatter"(%x, %rows, %updates) ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = stablehlo.add %old, %new : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {
    scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>
  } : (tensor<9x4xf32>, tensor<6xi32>, tensor<6x4xf32>) -> tensor<9x4xf32>
  return %0 : tensor<9x4xf32>
}

// CHECK-LABEL: @one_hot
// CHECK-NEXT: ein.define(%arg0, %arg1)
// CHECK-NEXT: r[i, j] = select(eq(j - i64(a[i]), 0), b[i], 0.0:f32)>
func.func @one_hot(%labels: tensor<6xi32>, %weights: tensor<6xf32>) -> tensor<6x9xf32> {
  %zeros = stablehlo.constant dense<0.0> : tensor<6x9xf32>
  %0 = "stablehlo.scatter"(%zeros, %labels, %weights) ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    stablehlo.return %new : tensor<f32>
  }) {
    scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>
  } : (tensor<6x9xf32>, tensor<6xi32>, tensor<6xf32>) -> tensor<6x9xf32>
  return %0 : tensor<6x9xf32>
}
