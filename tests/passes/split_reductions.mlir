// RUN: weft opt %s --passes=split-reductions | FileCheck %s

// The second reducer lets the last of equal values win, and so is no argmax.
// CHECK-LABEL: @argmax_is_two_plain_reductions
// CHECK: applies stablehlo.maximum
// CHECK: applies stablehlo.minimum
// CHECK: reducer
// CHECK: compare{{ +}}GE
func.func @argmax_is_two_plain_reductions(%x: tensor<99xi8>) -> (tensor<i32>, tensor<i32>) {
  %i = stablehlo.iota dim = 0 : tensor<99xi32>
  %least = stablehlo.constant dense<-128> : tensor<i8>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %first:2 = stablehlo.reduce(%x init: %least), (%i init: %zero) across dimensions = [0] : (tensor<99xi8>, tensor<99xi32>, tensor<i8>, tensor<i32>) -> (tensor<i8>, tensor<i32>)
   reducer(%a: tensor<i8>, %b: tensor<i8>) (%ia: tensor<i32>, %ib: tensor<i32>) {
    %wins = stablehlo.compare GT, %b, %a : (tensor<i8>, tensor<i8>) -> tensor<i1>
    %value = stablehlo.select %wins, %b, %a : tensor<i1>, tensor<i8>
    %index = stablehlo.select %wins, %ib, %ia : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<i8>, tensor<i32>
  }
  %last:2 = stablehlo.reduce(%x init: %least), (%i init: %zero) across dimensions = [0] : (tensor<99xi8>, tensor<99xi32>, tensor<i8>, tensor<i32>) -> (tensor<i8>, tensor<i32>)
   reducer(%a: tensor<i8>, %b: tensor<i8>) (%ia: tensor<i32>, %ib: tensor<i32>) {
    %wins = stablehlo.compare GE, %b, %a : (tensor<i8>, tensor<i8>) -> tensor<i1>
    %value = stablehlo.select %wins, %b, %a : tensor<i1>, tensor<i8>
    %index = stablehlo.select %wins, %ib, %ia : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<i8>, tensor<i32>
  }
  return %first#1, %last#1 : tensor<i32>, tensor<i32>
}

// CHECK-LABEL: @narrow_rows_are_joined
// CHECK: stablehlo.reduce{{.*}} : (tensor<1x32x96xf32>, tensor<f32>) -> tensor<1x96xf32>
// CHECK: stablehlo.reduce{{.*}} : (tensor<1x32x3xf32>, tensor<f32>) -> tensor<1x3xf32>
func.func @narrow_rows_are_joined(%x: tensor<1000x3xf32>, %init: tensor<f32>) -> tensor<3xf32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.maximum across dimensions = [0] : (tensor<1000x3xf32>, tensor<f32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
