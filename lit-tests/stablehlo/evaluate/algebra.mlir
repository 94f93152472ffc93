// RUN: runnel check --backend interpreter %s
// RUN: runnel check --backend cpu %s

// Products, factorisations, transforms and normalisation.

func.func @dot() {
  %a = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %b = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %r = stablehlo.dot %a, %b : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2xi32>
  check.expect_eq_const %r, dense<[14, 32]> : tensor<2xi32>
  return
}

func.func @dot_general() {
  %a = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %b = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %r = stablehlo.dot_general %a, %b, batching_dims = [1] x [1], contracting_dims = [0] x [0],
    precision = [DEFAULT, HIGHEST] : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<3xi32>
  check.expect_eq_const %r, dense<[17, 29, 45]> : tensor<3xi32>
  return
}

func.func @einsum() {
  %a = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %b = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %r = stablehlo.einsum %a, %b, config = "ij,j->j" : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<3xi32>
  check.expect_eq_const %r, dense<[5, 14, 27]> : tensor<3xi32>
  return
}

func.func @unary_einsum() {
  %a = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %r = stablehlo.unary_einsum %a, config = "ij->i" : (tensor<2x3xi32>) -> tensor<2xi32>
  check.expect_eq_const %r, dense<[6, 15]> : tensor<2xi32>
  return
}

func.func @convolution() {
  %x = stablehlo.constant dense<[[[1], [2], [3]]]> : tensor<1x3x1xi32>
  %k = stablehlo.constant dense<[[[10]], [[1]]]> : tensor<2x1x1xi32>
  %r = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
    window = {stride = [2], pad = [[0, 1]], reverse = [true]}
    {feature_group_count = 1, batch_group_count = 1}
    : (tensor<1x3x1xi32>, tensor<2x1x1xi32>) -> tensor<1x2x1xi32>
  check.expect_eq_const %r, dense<[[[21], [3]]]> : tensor<1x2x1xi32>
  return
}

func.func @cholesky() {
  %a = stablehlo.constant dense<[[4.0, 2.0], [2.0, 10.0]]> : tensor<2x2xf32>
  %r = stablehlo.cholesky %a, lower = true : tensor<2x2xf32>
  check.expect_almost_eq_const %r, dense<[[2.0, 0.0], [1.0, 3.0]]> : tensor<2x2xf32>
  return
}

func.func @triangular_solve() {
  %a = stablehlo.constant dense<[[2.0, 99.0], [1.0, 3.0]]> : tensor<2x2xf32>
  %b = stablehlo.constant dense<[[2.0], [7.0]]> : tensor<2x1xf32>
  %r = "stablehlo.triangular_solve"(%a, %b) {
    left_side = true, lower = true, unit_diagonal = false,
    transpose_a = #stablehlo<transpose NO_TRANSPOSE>
  } : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  check.expect_almost_eq_const %r, dense<[[1.0], [2.0]]> : tensor<2x1xf32>
  return
}

func.func @lapack() {
  %a = stablehlo.constant dense<[[1.0, 4.0], [2.0, 2.0]]> : tensor<2x2xf32>
  %r:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%a)
    : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<i32>)
  check.expect_almost_eq_const %r#0, dense<[[2.0, 2.0], [0.5, 3.0]]> : tensor<2x2xf32>
  check.expect_almost_eq_const %r#1, dense<[2, 2]> : tensor<2xi32>
  check.expect_almost_eq_const %r#2, dense<0> : tensor<i32>
  return
}

func.func @fft() {
  %x = stablehlo.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %r = stablehlo.fft %x, type = RFFT, length = [4] : (tensor<4xf32>) -> tensor<3xcomplex<f32>>
  check.expect_almost_eq_const %r, dense<[(10.0, 0.0), (-2.0, 2.0), (-2.0, 0.0)]> : tensor<3xcomplex<f32>>
  return
}

func.func @batch_norm_training() {
  %x = stablehlo.constant dense<[[1.0], [5.0]]> : tensor<2x1xf32>
  %scale = stablehlo.constant dense<3.0> : tensor<1xf32>
  %offset = stablehlo.constant dense<1.0> : tensor<1xf32>
  %r:3 = "stablehlo.batch_norm_training"(%x, %scale, %offset) {epsilon = 0.0 : f32, feature_index = 1}
    : (tensor<2x1xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<2x1xf32>, tensor<1xf32>, tensor<1xf32>)
  check.expect_almost_eq_const %r#0, dense<[[-2.0], [4.0]]> : tensor<2x1xf32>
  check.expect_almost_eq_const %r#1, dense<3.0> : tensor<1xf32>
  check.expect_almost_eq_const %r#2, dense<4.0> : tensor<1xf32>
  return
}

func.func @batch_norm_inference() {
  %x = stablehlo.constant dense<[[1.0], [5.0]]> : tensor<2x1xf32>
  %scale = stablehlo.constant dense<3.0> : tensor<1xf32>
  %offset = stablehlo.constant dense<1.0> : tensor<1xf32>
  %mean = stablehlo.constant dense<1.0> : tensor<1xf32>
  %variance = stablehlo.constant dense<16.0> : tensor<1xf32>
  %r = "stablehlo.batch_norm_inference"(%x, %scale, %offset, %mean, %variance)
    {epsilon = 0.0 : f32, feature_index = 1}
    : (tensor<2x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x1xf32>
  check.expect_almost_eq_const %r, dense<[[1.0], [4.0]]> : tensor<2x1xf32>
  return
}

func.func @batch_norm_grad() {
  %x = stablehlo.constant dense<[[1.0], [5.0]]> : tensor<2x1xf32>
  %scale = stablehlo.constant dense<3.0> : tensor<1xf32>
  %mean = stablehlo.constant dense<3.0> : tensor<1xf32>
  %variance = stablehlo.constant dense<4.0> : tensor<1xf32>
  %g = stablehlo.constant dense<[[1.0], [2.0]]> : tensor<2x1xf32>
  %r:3 = "stablehlo.batch_norm_grad"(%x, %scale, %mean, %variance, %g)
    {epsilon = 0.0 : f32, feature_index = 1}
    : (tensor<2x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<2x1xf32>) -> (tensor<2x1xf32>, tensor<1xf32>, tensor<1xf32>)
  check.expect_almost_eq_const %r#0, dense<0.0> : tensor<2x1xf32>
  check.expect_almost_eq_const %r#1, dense<1.0> : tensor<1xf32>
  check.expect_almost_eq_const %r#2, dense<3.0> : tensor<1xf32>
  return
}
