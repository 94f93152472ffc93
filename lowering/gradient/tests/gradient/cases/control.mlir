// Calls, tuples, branches and loops. An integer argument is 1, and a boolean one is true.

!i = tensor<i32>
!b = tensor<i1>
!v = tensor<3xf64>
!row = tensor<1x3xf64>
!rows = tensor<4x3xf64>
!pair = tuple<!v, tuple<!i, !v>>

func.func private @mix(%x: !v, %y: !v) -> !v {
  %0 = stablehlo.multiply %x, %y : !v
  %1 = stablehlo.sine %0 : !v
  %2 = stablehlo.add %1, %y : !v
  return %2 : !v
}

func.func private @goes_on(%i: !i) -> !b {
  %end = stablehlo.constant dense<4> : !i
  %0 = stablehlo.compare LT, %i, %end : (!i, !i) -> !b
  return %0 : !b
}

func.func private @next(%i: !i) -> !i {
  %one = stablehlo.constant dense<1> : !i
  %0 = stablehlo.add %i, %one : !i
  return %0 : !i
}

func.func private @row(%rows: !rows, %i: !i) -> !v {
  %zero = stablehlo.constant dense<0> : !i
  %0 = stablehlo.dynamic_slice %rows, %i, %zero, sizes = [1, 3] : (!rows, !i, !i) -> !row
  %1 = stablehlo.reshape %0 : (!row) -> !v
  return %1 : !v
}

func.func private @with_row(%rows: !rows, %i: !i, %row: !v) -> !rows {
  %zero = stablehlo.constant dense<0> : !i
  %0 = stablehlo.reshape %row : (!v) -> !row
  %1 = stablehlo.dynamic_update_slice %rows, %0, %i, %zero : (!rows, !row, !i, !i) -> !rows
  return %1 : !rows
}

func.func @calls(%x: !v, %y: !v) -> !v {
  %0 = call @mix(%x, %y) : (!v, !v) -> !v
  %1 = stablehlo.composite "my.mix" %0, %x {decomposition = @mix} : (!v, !v) -> !v
  return %1 : !v
}

func.func @asynchronous(%x: !v) -> tensor<2xf64> {
  %0 = "stablehlo.async_start"(%x) ({
  ^bb0(%a: !v):
    %1 = stablehlo.slice %a [1:3] : (!v) -> tensor<2xf64>
    stablehlo.return %1 : tensor<2xf64>
  }) : (!v) -> !stablehlo.future<tensor<2xf64>>
  %2 = "stablehlo.async_done"(%0) : (!stablehlo.future<tensor<2xf64>>) -> tensor<2xf64>
  return %2 : tensor<2xf64>
}

func.func @branches(%x: !v, %y: !v, %z: !v, %index: !i, %flag: !b) -> (!v, !v, !v) {
  %0:2 = "stablehlo.case"(%index) ({
    stablehlo.return %z, %z : !v, !v
  }, {
    %1 = "stablehlo.if"(%flag) ({
      %2 = func.call @mix(%x, %y) : (!v, !v) -> !v
      stablehlo.return %2 : !v
    }, {
      stablehlo.return %z : !v
    }) : (!b) -> !v
    stablehlo.return %1, %x : !v, !v
  }) : (!i) -> (!v, !v)
  %3 = call @mix(%x, %z) : (!v, !v) -> !v
  return %0#0, %0#1, %3 : !v, !v, !v
}

// As JAX writes a scan: it carries its inputs and its outputs.
func.func @scan(%xs: !rows, %first: !v, %w: !v) -> (!v, !rows) {
  %zero = stablehlo.constant dense<0> : !i
  %blank = stablehlo.constant dense<0.0> : !rows
  %0:5 = stablehlo.while(%inputs = %xs, %weights = %w, %i = %zero, %h = %first, %ys = %blank) : !rows, !v, !i, !v, !rows
  cond {
    %1 = func.call @goes_on(%i) : (!i) -> !b
    stablehlo.return %1 : !b
  } do {
    %1 = func.call @row(%inputs, %i) : (!rows, !i) -> !v
    %2 = func.call @mix(%h, %weights) : (!v, !v) -> !v
    %3 = func.call @mix(%2, %1) : (!v, !v) -> !v
    %4 = func.call @with_row(%ys, %i, %3) : (!rows, !i, !v) -> !rows
    %5 = func.call @next(%i) : (!i) -> !i
    stablehlo.return %inputs, %weights, %5, %3, %4 : !rows, !v, !i, !v, !rows
  }
  %6 = call @mix(%0#1, %0#3) : (!v, !v) -> !v
  return %6, %0#4 : !v, !rows
}

// Only the third part is used, and a value takes two turns to reach it.
func.func @rotation(%x: !v, %y: !v) -> !v {
  %zero = stablehlo.constant dense<0> : !i
  %ones = stablehlo.constant dense<1.0> : !v
  %0:5 = stablehlo.while(%i = %zero, %a = %x, %b = %ones, %c = %ones, %d = %ones) : !i, !v, !v, !v, !v
  cond {
    %1 = func.call @goes_on(%i) : (!i) -> !b
    stablehlo.return %1 : !b
  } do {
    %1 = func.call @next(%i) : (!i) -> !i
    %2 = func.call @mix(%a, %d) : (!v, !v) -> !v
    stablehlo.return %1, %2, %a, %b, %y : !i, !v, !v, !v, !v
  }
  return %0#3 : !v
}

func.func @in_place(%x: !rows) -> !rows {
  %one = stablehlo.constant dense<1> : !i
  %0:2 = stablehlo.while(%i = %one, %rows = %x) : !i, !rows
  cond {
    %1 = func.call @goes_on(%i) : (!i) -> !b
    stablehlo.return %1 : !b
  } do {
    %before = stablehlo.subtract %i, %one : !i
    %1 = func.call @row(%rows, %before) : (!rows, !i) -> !v
    %2 = func.call @row(%rows, %i) : (!rows, !i) -> !v
    %3 = func.call @mix(%1, %2) : (!v, !v) -> !v
    %4 = func.call @with_row(%rows, %i, %3) : (!rows, !i, !v) -> !rows
    %5 = func.call @next(%i) : (!i) -> !i
    stablehlo.return %5, %4 : !i, !rows
  }
  return %0#1 : !rows
}

// A loop on a tuple, around a branch on its counter, around a loop.
func.func @nested(%x: !v, %y: !v, %table: !rows) -> !v {
  %zero = stablehlo.constant dense<0> : !i
  %inner = stablehlo.tuple %zero, %y : tuple<!i, !v>
  %first = stablehlo.tuple %x, %inner : !pair
  %0 = stablehlo.while(%state = %first) : !pair
  cond {
    %1 = stablehlo.get_tuple_element %state[1] : (!pair) -> tuple<!i, !v>
    %i = stablehlo.get_tuple_element %1[0] : (tuple<!i, !v>) -> !i
    %2 = func.call @goes_on(%i) : (!i) -> !b
    stablehlo.return %2 : !b
  } do {
    %a = stablehlo.get_tuple_element %state[0] : (!pair) -> !v
    %1 = stablehlo.get_tuple_element %state[1] : (!pair) -> tuple<!i, !v>
    %i = stablehlo.get_tuple_element %1[0] : (tuple<!i, !v>) -> !i
    %b = stablehlo.get_tuple_element %1[1] : (tuple<!i, !v>) -> !v
    %2 = "stablehlo.case"(%i) ({
      %3 = func.call @mix(%a, %b) : (!v, !v) -> !v
      stablehlo.return %3 : !v
    }, {
      %3:2 = stablehlo.while(%j = %zero, %c = %a) : !i, !v
      cond {
        %4 = func.call @goes_on(%j) : (!i) -> !b
        stablehlo.return %4 : !b
      } do {
        %4 = func.call @row(%table, %j) : (!rows, !i) -> !v
        %5 = func.call @mix(%4, %c) : (!v, !v) -> !v
        %6 = func.call @next(%j) : (!i) -> !i
        stablehlo.return %6, %5 : !i, !v
      }
      stablehlo.return %3#1 : !v
    }) : (!i) -> !v
    %7 = func.call @next(%i) : (!i) -> !i
    %8 = stablehlo.tuple %7, %b : tuple<!i, !v>
    %9 = stablehlo.tuple %2, %8 : !pair
    stablehlo.return %9 : !pair
  }
  %10 = stablehlo.get_tuple_element %0[0] : (!pair) -> !v
  return %10 : !v
}

// Each of these has a rule for several ops at once, of which only the last is in the region.
func.func @sigmoid_across_a_loop(%u: !v, %x: !v) -> !v {
  %zero = stablehlo.constant dense<0> : !i
  %one = stablehlo.constant dense<1.0> : !v
  %0 = stablehlo.exponential %u : !v
  %divisor = stablehlo.add %one, %0 : !v
  %1:2 = stablehlo.while(%i = %zero, %a = %x) : !i, !v
  cond {
    %2 = func.call @goes_on(%i) : (!i) -> !b
    stablehlo.return %2 : !b
  } do {
    %2 = stablehlo.divide %a, %divisor : !v
    %3 = func.call @next(%i) : (!i) -> !i
    stablehlo.return %3, %2 : !i, !v
  }
  return %1#1 : !v
}

func.func @log_add_exp_across_a_branch(%holds: !b, %x: !v, %y: !v) -> !v {
  %greater = stablehlo.maximum %x, %y : !v
  %0 = stablehlo.subtract %x, %y : !v
  %1 = stablehlo.abs %0 : !v
  %2 = stablehlo.negate %1 : !v
  %3 = stablehlo.exponential %2 : !v
  %rest = stablehlo.log_plus_one %3 : !v
  %4 = "stablehlo.if"(%holds) ({
    %5 = stablehlo.add %greater, %rest : !v
    stablehlo.return %5 : !v
  }, {
    stablehlo.return %rest : !v
  }) : (!b) -> !v
  return %4 : !v
}
