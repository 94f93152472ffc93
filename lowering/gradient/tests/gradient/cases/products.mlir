// Dots, einsums, convolutions and Fourier transforms.

func.func @dot(%x: tensor<3x4xcomplex<f64>>, %y: tensor<4xcomplex<f64>>) -> tensor<3xcomplex<f64>> {
  %0 = stablehlo.dot %x, %y : (tensor<3x4xcomplex<f64>>, tensor<4xcomplex<f64>>) -> tensor<3xcomplex<f64>>
  return %0 : tensor<3xcomplex<f64>>
}

func.func @dot_general(%x: tensor<3x2x5x4x2xf64>, %y: tensor<2x4x6x3x2xf64>) -> tensor<2x2x5x6xf64> {
  %0 = stablehlo.dot_general %x, %y, batching_dims = [4, 1] x [0, 4], contracting_dims = [0, 3] x [3, 1] : (tensor<3x2x5x4x2xf64>, tensor<2x4x6x3x2xf64>) -> tensor<2x2x5x6xf64>
  return %0 : tensor<2x2x5x6xf64>
}

func.func @einsum(%x: tensor<3x2x3x4xf64>, %y: tensor<4x2x5x5xf64>) -> tensor<4x3xf64> {
  %0 = stablehlo.einsum %x, %y, config = "iaij,jbkk->ji" : (tensor<3x2x3x4xf64>, tensor<4x2x5x5xf64>) -> tensor<4x3xf64>
  return %0 : tensor<4x3xf64>
}

func.func @unary_einsum(%x: tensor<3x2x3x4xf64>) -> tensor<4x2xf64> {
  %0 = stablehlo.unary_einsum %x, config = "iaij->ja" : (tensor<3x2x3x4xf64>) -> tensor<4x2xf64>
  return %0 : tensor<4x2xf64>
}

func.func @convolution(%x: tensor<2x5x4x2xf64>, %y: tensor<2x3x2x3xf64>) -> tensor<2x3x3x3xf64> {
  %0 = stablehlo.convolution(%x, %y) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
    window = {stride = [3, 1], pad = [[2, -1], [0, 1]], lhs_dilate = [2, 1], rhs_dilate = [2, 1], reverse = [false, true]}
    {feature_group_count = 1 : i64, batch_group_count = 1 : i64} : (tensor<2x5x4x2xf64>, tensor<2x3x2x3xf64>) -> tensor<2x3x3x3xf64>
  return %0 : tensor<2x3x3x3xf64>
}

func.func @feature_groups(%x: tensor<4x2x6xf64>, %y: tensor<6x3x2xf64>) -> tensor<2x6x2xf64> {
  %0 = stablehlo.convolution(%x, %y) dim_numbers = [f, b, 0]x[o, 0, i]->[0, f, b],
    window = {stride = [2]}
    {feature_group_count = 2 : i64, batch_group_count = 1 : i64} : (tensor<4x2x6xf64>, tensor<6x3x2xf64>) -> tensor<2x6x2xf64>
  return %0 : tensor<2x6x2xf64>
}

func.func @batch_groups(%x: tensor<4x5x3xf64>, %y: tensor<3x2x6xf64>) -> tensor<6x4x2xf64> {
  %0 = stablehlo.convolution(%x, %y) dim_numbers = [b, 0, f]x[i, 0, o]->[f, 0, b],
    window = {pad = [[1, 0]], rhs_dilate = [2]}
    {feature_group_count = 1 : i64, batch_group_count = 2 : i64} : (tensor<4x5x3xf64>, tensor<3x2x6xf64>) -> tensor<6x4x2xf64>
  return %0 : tensor<6x4x2xf64>
}

func.func @batch_groups_last(%x: tensor<3x5x4xf64>, %y: tensor<6x2x3xf64>) -> tensor<2x6x4xf64> {
  %0 = stablehlo.convolution(%x, %y) dim_numbers = [f, 0, b]x[o, 0, i]->[b, f, 0],
    window = {}
    {feature_group_count = 1 : i64, batch_group_count = 2 : i64} : (tensor<3x5x4xf64>, tensor<6x2x3xf64>) -> tensor<2x6x4xf64>
  return %0 : tensor<2x6x4xf64>
}

func.func @dynamic_convolution(%x: tensor<1x4x1xf64>, %y: tensor<2x1x1xf64>) -> tensor<1x5x1xf64> {
  %padding = stablehlo.constant dense<1> : tensor<1x2xi64>
  %0 = "stablehlo.dynamic_conv"(%x, %y, %padding) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
    feature_group_count = 1, batch_group_count = 1} : (tensor<1x4x1xf64>, tensor<2x1x1xf64>, tensor<1x2xi64>) -> tensor<1x5x1xf64>
  return %0 : tensor<1x5x1xf64>
}

func.func @fft(%x: tensor<2x3x4xcomplex<f64>>) -> tensor<2x3x4xcomplex<f64>> {
  %0 = stablehlo.fft %x, type = FFT, length = [3, 4] : (tensor<2x3x4xcomplex<f64>>) -> tensor<2x3x4xcomplex<f64>>
  return %0 : tensor<2x3x4xcomplex<f64>>
}

func.func @ifft(%x: tensor<2x5xcomplex<f64>>) -> tensor<2x5xcomplex<f64>> {
  %0 = stablehlo.fft %x, type = IFFT, length = [5] : (tensor<2x5xcomplex<f64>>) -> tensor<2x5xcomplex<f64>>
  return %0 : tensor<2x5xcomplex<f64>>
}

func.func @rfft_even(%x: tensor<3x4xf64>) -> tensor<3x3xcomplex<f64>> {
  %0 = stablehlo.fft %x, type = RFFT, length = [3, 4] : (tensor<3x4xf64>) -> tensor<3x3xcomplex<f64>>
  return %0 : tensor<3x3xcomplex<f64>>
}

func.func @rfft_odd(%x: tensor<2x5xf64>) -> tensor<2x3xcomplex<f64>> {
  %0 = stablehlo.fft %x, type = RFFT, length = [5] : (tensor<2x5xf64>) -> tensor<2x3xcomplex<f64>>
  return %0 : tensor<2x3xcomplex<f64>>
}

func.func @irfft_even(%x: tensor<3x3xcomplex<f64>>) -> tensor<3x4xf64> {
  %0 = stablehlo.fft %x, type = IRFFT, length = [3, 4] : (tensor<3x3xcomplex<f64>>) -> tensor<3x4xf64>
  return %0 : tensor<3x4xf64>
}

func.func @irfft_odd(%x: tensor<2x3xcomplex<f64>>) -> tensor<2x5xf64> {
  %0 = stablehlo.fft %x, type = IRFFT, length = [5] : (tensor<2x3xcomplex<f64>>) -> tensor<2x5xf64>
  return %0 : tensor<2x5xf64>
}
