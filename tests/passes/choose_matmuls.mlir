// RUN: weft opt %s --passes=expand,lower-dots,simplify,choose-matmuls | FileCheck %s
// RUN: weft opt %s --passes=expand,lower-dots,simplify,choose-matmuls --runtime=gpu-sim | FileCheck %s --check-prefix=GPU

// CHECK-LABEL: @plain
// CHECK-NOT: {{weft.library|weft.kernel}}
// GPU: dot_general {{.*}}weft.library
func.func @plain(%x: tensor<600x512xf32>, %w: tensor<512x256xf32>) -> tensor<600x256xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<600x512xf32>, tensor<512x256xf32>) -> tensor<600x256xf32>
  return %0 : tensor<600x256xf32>
}

// CHECK-LABEL: @few_rows_of_bytes
// CHECK: dense<128>
// CHECK: dot_general {{.*}}weft.kernel = "inner_products"
// CHECK: stablehlo.subtract
func.func @few_rows_of_bytes(%x: tensor<4x512xi8>, %w: tensor<256x512xi8>) -> tensor<4x256xi32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<4x512xi8>, tensor<256x512xi8>) -> tensor<4x256xi32>
  return %0 : tensor<4x256xi32>
}

// A run is the three taps along a row, with their features.
// CHECK-LABEL: @patches
// CHECK: dot_general {{.*}}weft.depth_run = 24 : i64, weft.kernel = "panels"
func.func @patches(%x: tensor<2x16x16x8xf32>, %w: tensor<3x3x8x32xf32>) -> tensor<2x14x14x32xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x16x16x8xf32>, tensor<3x3x8x32xf32>) -> tensor<2x14x14x32xf32>
  return %0 : tensor<2x14x14x32xf32>
}
