// RUN: weft opt %s --passes=inline,raise-loops | FileCheck %s
// imported_program_test.cc differentiates and batches each public function, with floats in
// (0.1, 0.9) and integers from -1 to 4.

func.func @special_functions(%x: tensor<4xf64>) -> tensor<64xf64> {
  %two = stablehlo.constant dense<2.0> : tensor<4xf64>
  %y = stablehlo.add %x, %two : tensor<4xf64>
  %0 = chlo.acos %x : tensor<4xf64> -> tensor<4xf64>
  %1 = chlo.acosh %y : tensor<4xf64> -> tensor<4xf64>
  %2 = chlo.asin %x : tensor<4xf64> -> tensor<4xf64>
  %3 = chlo.asinh %x : tensor<4xf64> -> tensor<4xf64>
  %4 = chlo.atan %x : tensor<4xf64> -> tensor<4xf64>
  %5 = chlo.atanh %x : tensor<4xf64> -> tensor<4xf64>
  %6 = chlo.bessel_i1e %x : tensor<4xf64> -> tensor<4xf64>
  %7 = chlo.cosh %x : tensor<4xf64> -> tensor<4xf64>
  %8 = chlo.sinh %x : tensor<4xf64> -> tensor<4xf64>
  %9 = chlo.digamma %y : tensor<4xf64> -> tensor<4xf64>
  %10 = chlo.lgamma %y : tensor<4xf64> -> tensor<4xf64>
  %11 = chlo.square %x : tensor<4xf64> -> tensor<4xf64>
  %12 = chlo.tan %x : tensor<4xf64> -> tensor<4xf64>
  %13 = chlo.polygamma %two, %y : tensor<4xf64>, tensor<4xf64> -> tensor<4xf64>
  %14 = chlo.zeta %two, %y : tensor<4xf64>, tensor<4xf64> -> tensor<4xf64>
  %15 = chlo.next_after %x, %y : tensor<4xf64>, tensor<4xf64> -> tensor<4xf64>
  %all = stablehlo.concatenate %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, dim = 0 : (tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4xf64>) -> tensor<64xf64>
  return %all : tensor<64xf64>
}

func.func @scalar_operands(%x: tensor<4x5xf64>, %low: tensor<f64>, %high: tensor<4x5xf64>) -> (tensor<4x5xf64>, tensor<4x5xf64>) {
  %0 = stablehlo.clamp %low, %x, %high : (tensor<f64>, tensor<4x5xf64>, tensor<4x5xf64>) -> tensor<4x5xf64>
  %half = stablehlo.constant dense<0.5> : tensor<f64>
  %p = stablehlo.compare LT, %low, %half : (tensor<f64>, tensor<f64>) -> tensor<i1>
  %1 = stablehlo.select %p, %x, %high : tensor<i1>, tensor<4x5xf64>
  %2:2 = stablehlo.optimization_barrier %1, %low : tensor<4x5xf64>, tensor<f64>
  return %0, %2#0 : tensor<4x5xf64>, tensor<4x5xf64>
}

func.func @layouts(%x: tensor<4x5xf64>, %fill: tensor<f64>) -> (tensor<7x6xf64>, tensor<5x2x4xf64>, tensor<2x2xf64>) {
  %0 = stablehlo.pad %x, %fill, low = [-2, 2], high = [2, -1], interior = [1, 0] : (tensor<4x5xf64>, tensor<f64>) -> tensor<7x6xf64>
  %1 = stablehlo.broadcast_in_dim %x, dims = [2, 0] : (tensor<4x5xf64>) -> tensor<5x2x4xf64>
  %2 = stablehlo.slice %x [1:4:2, 0:5:3] : (tensor<4x5xf64>) -> tensor<2x2xf64>
  return %0, %1, %2 : tensor<7x6xf64>, tensor<5x2x4xf64>, tensor<2x2xf64>
}

func.func @dot(%a: tensor<2x3x4x2xf64>, %b: tensor<2x5x3x2xf64>) -> tensor<3x4x5xf64> {
  %0 = stablehlo.dot_general %a, %b, batching_dims = [1] x [2], contracting_dims = [0, 3] x [3, 0] : (tensor<2x3x4x2xf64>, tensor<2x5x3x2xf64>) -> tensor<3x4x5xf64>
  return %0 : tensor<3x4x5xf64>
}

func.func @convolution_with_feature_groups(%x: tensor<4x2x5xf64>, %w: tensor<6x3x2xf64>) -> tensor<2x6x2xf64> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [f, b, 0]x[o, 0, i]->[0, f, b], window = {stride = [3], pad = [[-1, 2]], lhs_dilate = [2], rhs_dilate = [2], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<4x2x5xf64>, tensor<6x3x2xf64>) -> tensor<2x6x2xf64>
  return %0 : tensor<2x6x2xf64>
}

func.func @convolution_with_batch_groups(%x: tensor<4x5x3xf64>, %w: tensor<2x3x4xf64>) -> tensor<2x3x4xf64> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[1, 1]]} {batch_group_count = 2 : i64, feature_group_count = 1 : i64} : (tensor<4x5x3xf64>, tensor<2x3x4xf64>) -> tensor<2x3x4xf64>
  return %0 : tensor<2x3x4xf64>
}

func.func @gather(%x: tensor<4x3x5xf64>, %at: tensor<2x3x2xi32>) -> tensor<3x2x2xf64> {
  %0 = "stablehlo.gather"(%x, %at) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [2], operand_batching_dims = [1], start_indices_batching_dims = [1], start_index_map = [2, 0], index_vector_dim = 0>, slice_sizes = array<i64: 2, 1, 1>}> : (tensor<4x3x5xf64>, tensor<2x3x2xi32>) -> tensor<3x2x2xf64>
  return %0 : tensor<3x2x2xf64>
}

#blocks = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [1], scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>
func.func @scatters(%x: tensor<4x5xf64>, %at: tensor<12x2xi32>, %u: tensor<2x12xf64>) -> (tensor<4x5xf64>, tensor<4x5xf64>, tensor<4x5xf64>, tensor<4x5xf64>) {
  %0 = "stablehlo.scatter"(%x, %at, %u) <{scatter_dimension_numbers = #blocks}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.add %a, %b : tensor<f64>
    stablehlo.return %c : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<12x2xi32>, tensor<2x12xf64>) -> tensor<4x5xf64>
  %1 = "stablehlo.scatter"(%x, %at, %u) <{scatter_dimension_numbers = #blocks}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    stablehlo.return %b : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<12x2xi32>, tensor<2x12xf64>) -> tensor<4x5xf64>
  %2 = "stablehlo.scatter"(%x, %at, %u) <{scatter_dimension_numbers = #blocks}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.maximum %a, %b : tensor<f64>
    stablehlo.return %c : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<12x2xi32>, tensor<2x12xf64>) -> tensor<4x5xf64>
  %3 = "stablehlo.scatter"(%x, %at, %u) <{scatter_dimension_numbers = #blocks}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.multiply %a, %b : tensor<f64>
    stablehlo.return %c : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<12x2xi32>, tensor<2x12xf64>) -> tensor<4x5xf64>
  return %0, %1, %2, %3 : tensor<4x5xf64>, tensor<4x5xf64>, tensor<4x5xf64>, tensor<4x5xf64>
}

func.func @reductions(%x: tensor<4x5xf64>, %y: tensor<4x5xf64>, %start: tensor<f64>) -> (tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4x5xf64>) {
  %0 = stablehlo.reduce(%x init: %start) applies stablehlo.maximum across dimensions = [1] : (tensor<4x5xf64>, tensor<f64>) -> tensor<4xf64>
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %1:2 = "stablehlo.reduce"(%x, %y, %zero, %zero) <{dimensions = array<i64: 1>}> ({
  ^bb0(%a: tensor<f64>, %a_load: tensor<f64>, %b: tensor<f64>, %b_load: tensor<f64>):
    %first = stablehlo.compare GT, %a, %b : (tensor<f64>, tensor<f64>) -> tensor<i1>
    %key = stablehlo.select %first, %a, %b : tensor<i1>, tensor<f64>
    %load = stablehlo.select %first, %a_load, %b_load : tensor<i1>, tensor<f64>
    stablehlo.return %key, %load : tensor<f64>, tensor<f64>
  }) : (tensor<4x5xf64>, tensor<4x5xf64>, tensor<f64>, tensor<f64>) -> (tensor<4xf64>, tensor<4xf64>)
  %2 = "stablehlo.map"(%x, %y) <{dimensions = array<i64: 0, 1>}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.multiply %a, %start : tensor<f64>
    %d = stablehlo.divide %c, %b : tensor<f64>
    stablehlo.return %d : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<4x5xf64>) -> tensor<4x5xf64>
  return %0, %1#0, %1#1, %2 : tensor<4xf64>, tensor<4xf64>, tensor<4xf64>, tensor<4x5xf64>
}

func.func @windows(%x: tensor<4x5xf64>, %source: tensor<2x2xf64>, %start: tensor<f64>) -> (tensor<3x3xf64>, tensor<2x3xf64>, tensor<4x5xf64>, tensor<4x5xf64>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %one = stablehlo.constant dense<1.0> : tensor<f64>
  %top = stablehlo.constant dense<0x7FF0000000000000> : tensor<f64>
  %0 = "stablehlo.reduce_window"(%x, %zero) <{window_dimensions = array<i64: 3, 2>, window_strides = array<i64: 2, 1>, base_dilations = array<i64: 2, 1>, window_dilations = array<i64: 1, 2>, padding = dense<[[1, 0], [0, 0]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.add %a, %b : tensor<f64>
    stablehlo.return %c : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<f64>) -> tensor<3x3xf64>
  %1 = "stablehlo.reduce_window"(%x, %top) <{window_dimensions = array<i64: 2, 2>, window_dilations = array<i64: 2, 2>}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.minimum %a, %b : tensor<f64>
    stablehlo.return %c : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<f64>) -> tensor<2x3xf64>
  %2 = "stablehlo.reduce_window"(%x, %one) <{window_dimensions = array<i64: 1, 5>, padding = dense<[[0, 0], [4, 0]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.multiply %a, %b : tensor<f64>
    stablehlo.return %c : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<f64>) -> tensor<4x5xf64>
  %3 = "stablehlo.select_and_scatter"(%x, %source, %start) <{window_dimensions = array<i64: 3, 3>, window_strides = array<i64: 1, 2>}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.compare GE, %a, %b : (tensor<f64>, tensor<f64>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %c = stablehlo.add %a, %b : tensor<f64>
    stablehlo.return %c : tensor<f64>
  }) : (tensor<4x5xf64>, tensor<2x2xf64>, tensor<f64>) -> tensor<4x5xf64>
  return %0, %1, %2, %3 : tensor<3x3xf64>, tensor<2x3xf64>, tensor<4x5xf64>, tensor<4x5xf64>
}

func.func private @cube(%x: tensor<4x5xf64>) -> tensor<4x5xf64> {
  %0 = stablehlo.multiply %x, %x : tensor<4x5xf64>
  %1 = stablehlo.multiply %0, %x : tensor<4x5xf64>
  return %1 : tensor<4x5xf64>
}

func.func @sort_and_branches(%keys: tensor<4x5xf64>, %values: tensor<4x5xf64>, %at: tensor<2xi32>) -> (tensor<4x5xf64>, tensor<4x5xf64>) {
  %0:2 = "stablehlo.sort"(%keys, %values) <{dimension = -2 : i64}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>, %c: tensor<f64>, %d: tensor<f64>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f64>, tensor<f64>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<4x5xf64>, tensor<4x5xf64>) -> (tensor<4x5xf64>, tensor<4x5xf64>)
  %first = stablehlo.slice %at [0:1] : (tensor<2xi32>) -> tensor<1xi32>
  %index = stablehlo.reshape %first : (tensor<1xi32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %p = stablehlo.compare LT, %index, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %1 = "stablehlo.if"(%p) ({
    %c = stablehlo.composite "test.cube" %values {decomposition = @cube} : (tensor<4x5xf64>) -> tensor<4x5xf64>
    stablehlo.return %c : tensor<4x5xf64>
  }, {
    %c = "stablehlo.case"(%index) ({
      stablehlo.return %values : tensor<4x5xf64>
    }, {
      stablehlo.return %0#0 : tensor<4x5xf64>
    }) : (tensor<i32>) -> tensor<4x5xf64>
    stablehlo.return %c : tensor<4x5xf64>
  }) : (tensor<i1>) -> tensor<4x5xf64>
  return %0#1, %1 : tensor<4x5xf64>, tensor<4x5xf64>
}

// As JAX writes a reversed scan: its xs are a carry, and the index is checked for being negative.
// The second slice runs the other way, so it has to stay.
// CHECK-LABEL: @reversed_scan
// CHECK: weft.scan({{[^)]*}}) over(%arg0) {length = 4 : i64, reverse = true}
// CHECK-NOT: dynamic_update_slice
// CHECK-COUNT-1: dynamic_slice
// CHECK-NOT: {{dynamic_slice|dynamic_update_slice|while}}
func.func @reversed_scan(%xs: tensor<4x5xf64>, %h0: tensor<1x5xf64>) -> (tensor<1x5xf64>, tensor<4x5xf64>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %count = stablehlo.constant dense<4> : tensor<i32>
  %blank = stablehlo.constant dense<0.0> : tensor<4x5xf64>
  %0:4 = stablehlo.while(%rows = %xs, %n = %zero, %h = %h0, %ys = %blank) : tensor<4x5xf64>, tensor<i32>, tensor<1x5xf64>, tensor<4x5xf64>
  cond {
    %more = stablehlo.compare LT, %n, %count, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %left = stablehlo.subtract %count, %n : tensor<i32>
    %raw = stablehlo.subtract %left, %one : tensor<i32>
    %negative = stablehlo.compare LT, %raw, %zero, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %wrapped = stablehlo.add %raw, %count : tensor<i32>
    %at = stablehlo.select %negative, %wrapped, %raw : tensor<i1>, tensor<i32>
    %x = stablehlo.dynamic_slice %rows, %at, %zero, sizes = [1, 5] : (tensor<4x5xf64>, tensor<i32>, tensor<i32>) -> tensor<1x5xf64>
    %other = stablehlo.dynamic_slice %rows, %n, %zero, sizes = [1, 5] : (tensor<4x5xf64>, tensor<i32>, tensor<i32>) -> tensor<1x5xf64>
    %scaled = stablehlo.multiply %h, %x : tensor<1x5xf64>
    %next = stablehlo.add %scaled, %other : tensor<1x5xf64>
    %filled = stablehlo.dynamic_update_slice %ys, %scaled, %at, %zero : (tensor<4x5xf64>, tensor<1x5xf64>, tensor<i32>, tensor<i32>) -> tensor<4x5xf64>
    %step = stablehlo.add %n, %one : tensor<i32>
    stablehlo.return %rows, %step, %next, %filled : tensor<4x5xf64>, tensor<i32>, tensor<1x5xf64>, tensor<4x5xf64>
  }
  return %0#2, %0#3 : tensor<1x5xf64>, tensor<4x5xf64>
}

func.func @fused_and_base_two(%x: tensor<4xf64>, %y: tensor<4xf64>, %z: tensor<4xf64>) -> (tensor<4xf64>, tensor<4xf64>, tensor<4xf64>) {
  %0 = stablehlo.fma %x, %y, %z : tensor<4xf64>
  %1 = stablehlo.exp2 %0 : tensor<4xf64>
  %2 = stablehlo.log2 %0 : tensor<4xf64>
  return %0, %1, %2 : tensor<4xf64>, tensor<4xf64>, tensor<4xf64>
}

func.func @builtin_calls(%x: tensor<4xf64>) -> (tensor<4xf64>, tensor<4xf64>) {
  %0 = stablehlo.custom_call @LayoutConstraint(%x) : (tensor<4xf64>) -> tensor<4xf64>
  %1 = stablehlo.custom_call @cpu_lgamma_ffi(%0) : (tensor<4xf64>) -> tensor<4xf64>
  %2 = stablehlo.custom_call @cpu_digamma_ffi(%0) : (tensor<4xf64>) -> tensor<4xf64>
  return %1, %2 : tensor<4xf64>, tensor<4xf64>
}

func.func @chlo_scans(%x: tensor<2x3xf64>, %start: tensor<2xf64>) -> (tensor<2x3xf64>, tensor<2x3xf64>, tensor<2xf64>) {
  %sums:2 = chlo.scan(%x) inits (%start) dimension=1 attributes {is_associative = true} {
  ^bb0(%a: tensor<2xf64>, %b: tensor<2xf64>):
    %c = stablehlo.add %a, %b : tensor<2xf64>
    stablehlo.return %c, %c : tensor<2xf64>, tensor<2xf64>
  } : (tensor<2x3xf64>, tensor<2xf64>) -> (tensor<2x3xf64>, tensor<2xf64>)
  %steps:2 = chlo.scan(%x) inits (%start) dimension=1 attributes {is_reverse = true} {
  ^bb0(%a: tensor<2xf64>, %b: tensor<2xf64>):
    %c = stablehlo.fma %a, %b, %a : tensor<2xf64>
    stablehlo.return %b, %c : tensor<2xf64>, tensor<2xf64>
  } : (tensor<2x3xf64>, tensor<2xf64>) -> (tensor<2x3xf64>, tensor<2xf64>)
  return %sums#0, %steps#0, %steps#1 : tensor<2x3xf64>, tensor<2x3xf64>, tensor<2xf64>
}
