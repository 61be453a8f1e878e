// RUN: weft opt %s --passes=raise-loops | FileCheck %s
// tests/core/programs.mlir has a loop with xs and ys.

// CHECK-LABEL: @counts_down_to_an_inclusive_bound
// CHECK: weft.scan{{.*}}length = 4
func.func @counts_down_to_an_inclusive_bound() -> tensor<i8> {
  %start = stablehlo.constant dense<10> : tensor<i8>
  %bound = stablehlo.constant dense<1> : tensor<i8>
  %step = stablehlo.constant dense<3> : tensor<i8>
  %0 = stablehlo.while(%n = %start) : tensor<i8>
  cond {
    %more = stablehlo.compare LE, %bound, %n : (tensor<i8>, tensor<i8>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.subtract %n, %step : tensor<i8>
    stablehlo.return %next : tensor<i8>
  }
  return %0 : tensor<i8>
}

// CHECK-LABEL: @a_counter_that_wraps_is_left
// CHECK: stablehlo.while
func.func @a_counter_that_wraps_is_left() -> tensor<i8> {
  %start = stablehlo.constant dense<0> : tensor<i8>
  %bound = stablehlo.constant dense<127> : tensor<i8>
  %step = stablehlo.constant dense<5> : tensor<i8>
  %0 = stablehlo.while(%n = %start) : tensor<i8>
  cond {
    %more = stablehlo.compare LT, %n, %bound : (tensor<i8>, tensor<i8>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %n, %step : tensor<i8>
    stablehlo.return %next : tensor<i8>
  }
  return %0 : tensor<i8>
}

// CHECK-LABEL: @rows_that_are_read_back_stay_a_carry
// CHECK: weft.scan({{.*}}, %arg0) over()
// CHECK: dynamic_slice
// CHECK: dynamic_update_slice
func.func @rows_that_are_read_back_stay_a_carry(%init: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i8>
  %one = stablehlo.constant dense<1> : tensor<i8>
  %four = stablehlo.constant dense<4> : tensor<i8>
  %0:2 = stablehlo.while(%n = %zero, %rows = %init) : tensor<i8>, tensor<4xf32>
  cond {
    %more = stablehlo.compare LT, %n, %four : (tensor<i8>, tensor<i8>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %n, %one : tensor<i8>
    %row = stablehlo.dynamic_slice %rows, %next, sizes = [1] : (tensor<4xf32>, tensor<i8>) -> tensor<1xf32>
    %filled = stablehlo.dynamic_update_slice %rows, %row, %n : (tensor<4xf32>, tensor<1xf32>, tensor<i8>) -> tensor<4xf32>
    stablehlo.return %next, %filled : tensor<i8>, tensor<4xf32>
  }
  return %0#1 : tensor<4xf32>
}
