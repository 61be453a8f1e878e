// RUN: weft opt %s --passes=fuse,insert-copies | FileCheck %s

// An update in place needs a copy of what it updates, unless that was donated.
// CHECK: weft.copy %arg0
// CHECK-NOT: weft.copy
func.func @main(%kept: tensor<99xf32>, %donated: tensor<99xf32> {jax.buffer_donor = true}, %new: tensor<1xf32>, %at: tensor<i32>) -> (tensor<99xf32>, tensor<99xf32>) {
  %0 = stablehlo.dynamic_update_slice %kept, %new, %at : (tensor<99xf32>, tensor<1xf32>, tensor<i32>) -> tensor<99xf32>
  %1 = stablehlo.dynamic_update_slice %donated, %new, %at : (tensor<99xf32>, tensor<1xf32>, tensor<i32>) -> tensor<99xf32>
  return %0, %1 : tensor<99xf32>, tensor<99xf32>
}
