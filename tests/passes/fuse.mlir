// RUN: weft opt %s --passes=lower-dots,simplify,fuse,schedule,insert-copies | FileCheck %s

// CHECK-LABEL: @normalise_rows
// CHECK-NEXT: weft.fusion(%arg0) tiles = 64
// CHECK: stablehlo.exponential {{.*}}weft.stage = 0
// CHECK: stablehlo.reduce{{.*}}weft.stage = 1
// CHECK: stablehlo.divide {{.*}}weft.stage = 2
// CHECK-NOT: weft.fusion
func.func @normalise_rows(%x: tensor<64x1000xf32>) -> tensor<64x1000xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %e = stablehlo.exponential %x : tensor<64x1000xf32>
  %sum = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<64x1000xf32>, tensor<f32>) -> tensor<64xf32>
  %wide = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<64xf32>) -> tensor<64x1000xf32>
  %y = stablehlo.divide %e, %wide : tensor<64x1000xf32>
  return %y : tensor<64x1000xf32>
}

// CHECK-LABEL: @transposed_product
// CHECK-NEXT: weft.fusion(%arg1, %arg0)
// CHECK-NOT: stablehlo.transpose
// CHECK: stablehlo.dot_general {{.*}} -> tensor<512x256xf32>
// CHECK-NOT: stablehlo.transpose
func.func @transposed_product(%a: tensor<99x256xf32>, %b: tensor<99x512xf32>) -> tensor<512x256xf32> {
  %c = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0] : (tensor<99x256xf32>, tensor<99x512xf32>) -> tensor<256x512xf32>
  %t = stablehlo.transpose %c, dims = [1, 0] : (tensor<256x512xf32>) -> tensor<512x256xf32>
  return %t : tensor<512x256xf32>
}

// CHECK-LABEL: @only_a_donated_argument_is_updated_in_place
// CHECK-NOT: weft.copy %arg0
// CHECK: weft.copy %arg1 {weft.reason = "the updated value is read-only or read later"}
// CHECK-NOT: weft.copy
func.func @only_a_donated_argument_is_updated_in_place(
    %a: tensor<99xf32> {jax.buffer_donor = true}, %b: tensor<99xf32>, %part: tensor<2xf32>, %at: tensor<i32>)
    -> (tensor<99xf32>, tensor<99xf32>) {
  %c = stablehlo.dynamic_update_slice %a, %part, %at : (tensor<99xf32>, tensor<2xf32>, tensor<i32>) -> tensor<99xf32>
  %d = stablehlo.dynamic_update_slice %b, %part, %at : (tensor<99xf32>, tensor<2xf32>, tensor<i32>) -> tensor<99xf32>
  return %c, %d : tensor<99xf32>, tensor<99xf32>
}
