// Reductions, windows and batch normalisation.

!s = tensor<f64>
!v = tensor<4xf64>
!t = tensor<3x4x2xf64>
!m = tensor<5x4xf64>

func.func @reduce_add(%x: !t, %first: !s) -> !v {
  %0 = stablehlo.reduce(%x init: %first) applies stablehlo.add across dimensions = [2, 0] : (!t, !s) -> !v
  return %0 : !v
}

func.func @reduce_multiply(%x: !t, %first: !s) -> !v {
  %0 = stablehlo.reduce(%x init: %first) applies stablehlo.multiply across dimensions = [2, 0] : (!t, !s) -> !v
  return %0 : !v
}

func.func @reduce_maximum(%x: !t, %first: !s) -> !v {
  %0 = stablehlo.reduce(%x init: %first) applies stablehlo.maximum across dimensions = [2, 0] : (!t, !s) -> !v
  return %0 : !v
}

func.func @reduce_minimum(%x: !t, %first: !s) -> !v {
  %0 = stablehlo.reduce(%x init: %first) applies stablehlo.minimum across dimensions = [2, 0] : (!t, !s) -> !v
  return %0 : !v
}

func.func @reduce_nothing(%x: tensor<0x4xf64>, %first: !s) -> (!v, !v, !v) {
  %0 = stablehlo.reduce(%x init: %first) applies stablehlo.multiply across dimensions = [0] : (tensor<0x4xf64>, !s) -> !v
  %1 = stablehlo.reduce(%x init: %first) applies stablehlo.maximum across dimensions = [0] : (tensor<0x4xf64>, !s) -> !v
  %2 = "stablehlo.reduce"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.atan2 %a, %b : !s
    stablehlo.return %r : !s
  }) {dimensions = array<i64: 0>} : (tensor<0x4xf64>, !s) -> !v
  return %0, %1, %2 : !v, !v, !v
}

func.func @reduce_general(%x: !t, %y: !t, %first: !s) -> (!v, !v, !v) {
  %0 = "stablehlo.reduce"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %p = stablehlo.sine %a : !s
    %q = stablehlo.multiply %p, %b : !s
    %r = stablehlo.add %q, %a : !s
    stablehlo.return %r : !s
  }) {dimensions = array<i64: 2, 0>} : (!t, !s) -> !v
  %1:2 = "stablehlo.reduce"(%x, %y, %first, %first) ({
  ^bb0(%a: !s, %c: !s, %b: !s, %d: !s):
    %p = stablehlo.multiply %a, %b : !s
    %q = stablehlo.multiply %c, %b : !s
    %r = stablehlo.add %q, %d : !s
    stablehlo.return %p, %r : !s, !s
  }) {dimensions = array<i64: 0, 2>} : (!t, !t, !s, !s) -> (!v, !v)
  return %0, %1#0, %1#1 : !v, !v, !v
}

func.func @reduce_by_selecting(%x: !t, %y: !t, %first: !s) -> (!v, !v) {
  %0:2 = "stablehlo.reduce"(%x, %y, %first, %first) ({
  ^bb0(%a: !s, %c: !s, %b: !s, %d: !s):
    %keeps = stablehlo.compare GE, %a, %b : (!s, !s) -> tensor<i1>
    %p = stablehlo.select %keeps, %a, %b : tensor<i1>, !s
    %q = stablehlo.select %keeps, %c, %d : tensor<i1>, !s
    stablehlo.return %p, %q : !s, !s
  }) {dimensions = array<i64: 0, 2>} : (!t, !t, !s, !s) -> (!v, !v)
  return %0#0, %0#1 : !v, !v
}

func.func @windows_add(%x: !m, %first: !s) -> tensor<3x2xf64> {
  %0 = "stablehlo.reduce_window"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.add %a, %b : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 2, 3>, window_strides = array<i64: 3, 2>, base_dilations = array<i64: 2, 1>,
      window_dilations = array<i64: 3, 1>, padding = dense<[[2, -1], [1, 1]]> : tensor<2x2xi64>} : (!m, !s) -> tensor<3x2xf64>
  return %0 : tensor<3x2xf64>
}

func.func @windows_maximum(%x: !m, %first: !s) -> tensor<3x2xf64> {
  %0 = "stablehlo.reduce_window"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.maximum %a, %b : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 2, 3>, window_strides = array<i64: 3, 2>, base_dilations = array<i64: 2, 1>,
      window_dilations = array<i64: 3, 1>, padding = dense<[[2, -1], [1, 1]]> : tensor<2x2xi64>} : (!m, !s) -> tensor<3x2xf64>
  return %0 : tensor<3x2xf64>
}

func.func @windows_general(%x: !m, %first: !s) -> tensor<3x2xf64> {
  %0 = "stablehlo.reduce_window"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %p = stablehlo.sine %a : !s
    %q = stablehlo.multiply %p, %b : !s
    %r = stablehlo.add %q, %a : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 2, 3>, window_strides = array<i64: 3, 2>, base_dilations = array<i64: 2, 1>,
      window_dilations = array<i64: 3, 1>, padding = dense<[[2, -1], [1, 1]]> : tensor<2x2xi64>} : (!m, !s) -> tensor<3x2xf64>
  return %0 : tensor<3x2xf64>
}

func.func @pool_maximum(%x: !m) -> tensor<3x2xf64> {
  %first = stablehlo.constant dense<0xFFF0000000000000> : !s
  %0 = "stablehlo.reduce_window"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.maximum %a, %b : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 3, 2>, window_strides = array<i64: 2, 2>, padding = dense<[[1, 1], [0, 1]]> : tensor<2x2xi64>} : (!m, !s) -> tensor<3x2xf64>
  return %0 : tensor<3x2xf64>
}

func.func @pool_minimum(%x: !m) -> tensor<3x2xf64> {
  %first = stablehlo.constant dense<0x7FF0000000000000> : !s
  %0 = "stablehlo.reduce_window"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.minimum %a, %b : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 3, 2>, window_strides = array<i64: 2, 2>, padding = dense<[[1, 1], [0, 1]]> : tensor<2x2xi64>} : (!m, !s) -> tensor<3x2xf64>
  return %0 : tensor<3x2xf64>
}

func.func @cumulative_add(%x: !m) -> !m {
  %first = stablehlo.constant dense<0.0> : !s
  %0 = "stablehlo.reduce_window"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.add %a, %b : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 5, 1>, padding = dense<[[4, 0], [0, 0]]> : tensor<2x2xi64>} : (!m, !s) -> !m
  return %0 : !m
}

func.func @cumulative_multiply(%x: !m) -> !m {
  %first = stablehlo.constant dense<1.0> : !s
  %0 = "stablehlo.reduce_window"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.multiply %a, %b : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 1, 4>, padding = dense<[[0, 0], [3, 0]]> : tensor<2x2xi64>} : (!m, !s) -> !m
  return %0 : !m
}

func.func @cumulative_maximum(%x: !m) -> !m {
  %first = stablehlo.constant dense<0xFFF0000000000000> : !s
  %0 = "stablehlo.reduce_window"(%x, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.maximum %a, %b : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 5, 1>, padding = dense<[[0, 4], [0, 0]]> : tensor<2x2xi64>} : (!m, !s) -> !m
  return %0 : !m
}

func.func @select_and_scatter(%x: !m, %source: tensor<3x2xf64>, %first: !s) -> !m {
  %0 = "stablehlo.select_and_scatter"(%x, %source, %first) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.compare GE, %a, %b : (!s, !s) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }, {
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.multiply %a, %b : !s
    stablehlo.return %r : !s
  }) {window_dimensions = array<i64: 3, 2>, window_strides = array<i64: 2, 2>, padding = dense<[[1, 1], [0, 1]]> : tensor<2x2xi64>} : (!m, tensor<3x2xf64>, !s) -> !m
  return %0 : !m
}

func.func @batch_norm(%x: !t, %g: !t, %scale: !v, %offset: !v, %mean: !v, %spread: !v) -> (!t, !v, !v, !t, !t, !v, !v) {
  %variance = stablehlo.exponential %spread : !v
  %0:3 = "stablehlo.batch_norm_training"(%x, %scale, %offset) {epsilon = 0.125 : f32, feature_index = 1} : (!t, !v, !v) -> (!t, !v, !v)
  %1 = "stablehlo.batch_norm_inference"(%x, %scale, %offset, %mean, %variance) {epsilon = 0.125 : f32, feature_index = 1} : (!t, !v, !v, !v, !v) -> !t
  %2:3 = "stablehlo.batch_norm_grad"(%x, %scale, %mean, %variance, %g) {epsilon = 0.125 : f32, feature_index = 1} : (!t, !v, !v, !v, !t) -> (!t, !v, !v)
  return %0#0, %0#1, %0#2, %1, %2#0, %2#1, %2#2 : !t, !v, !v, !t, !t, !v, !v
}
