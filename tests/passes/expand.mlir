// RUN: weft opt %s --passes=expand,inline | FileCheck %s
// RUN: weft opt %s --passes=expand,inline --runtime=gpu-sim | FileCheck %s --check-prefix=GPU
// The values of these rewrites are tested by the random programs and by accuracy_test.cc.

// CHECK-LABEL: @narrow_floats_sum_in_f32
// CHECK: dot_general {{.*}} (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
// CHECK: reduce{{.*}} (tensor<2x4xf32>, tensor<f32>) -> tensor<2xf32>
func.func @narrow_floats_sum_in_f32(%a: tensor<2x3xbf16>, %b: tensor<3x4xbf16>, %zero: tensor<bf16>) -> tensor<2xbf16> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<2x3xbf16>, tensor<3x4xbf16>) -> tensor<2x4xbf16>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x4xbf16>, tensor<bf16>) -> tensor<2xbf16>
  return %1 : tensor<2xbf16>
}

// CHECK-LABEL: @convolution_is_one_dot
// CHECK: weft.windows
// CHECK: dot_general
// CHECK-NOT: {{dot_general|convolution}}
func.func @convolution_is_one_dot(%x: tensor<2x8x6xf32>, %w: tensor<3x3x4xf32>) -> tensor<2x4x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<2x8x6xf32>, tensor<3x3x4xf32>) -> tensor<2x4x4xf32>
  return %0 : tensor<2x4x4xf32>
}

// A CPU has a kernel for it.
// CHECK-LABEL: @running_sum_takes_linear_time
// CHECK: stablehlo.reduce_window
// GPU-LABEL: @running_sum_takes_linear_time
// GPU: weft.windows {{.*}} sizes = [1, 16]
// GPU: weft.windows {{.*}} sizes = [1, 16]
// GPU: weft.windows {{.*}} sizes = [16]
// GPU-NOT: weft.windows
func.func @running_sum_takes_linear_time(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%x, %zero) <{padding = dense<[[4095, 0]]> : tensor<1x2xi64>, window_dimensions = array<i64: 4096>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<4096xf32>, tensor<f32>) -> tensor<4096xf32>
  return %0 : tensor<4096xf32>
}

// CHECK-LABEL: @map_needs_no_loop
// CHECK-NOT: {{scan|map|square}}
// CHECK: multiply {{.*}} : tensor<5xf32>
// CHECK: add {{.*}} : tensor<5xf32>
func.func @map_needs_no_loop(%x: tensor<5xf32>, %outer: tensor<f32>) -> tensor<5xf32> {
  %0 = "stablehlo.map"(%x) <{dimensions = array<i64: 0>}> ({
  ^bb0(%a: tensor<f32>):
    %square = chlo.square %a : tensor<f32> -> tensor<f32>
    %sum = stablehlo.add %square, %outer : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<5xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @composite_is_its_decomposition
// CHECK-NEXT: stablehlo.negate
// CHECK-NEXT: return
func.func @composite_is_its_decomposition(%x: tensor<5xf32>) -> tensor<5xf32> {
  %0 = stablehlo.composite "my.op" %x {decomposition = @opposite} : (tensor<5xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

func.func private @opposite(%x: tensor<5xf32>) -> tensor<5xf32> {
  %0 = stablehlo.negate %x : tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @a_small_top_k_does_not_sort
// CHECK-NOT: stablehlo.sort
// CHECK: weft.scan
func.func @a_small_top_k_does_not_sort(%x: tensor<4x1000xf32>) -> tensor<4x3xf32> {
  %values, %indices = chlo.top_k(%x, k = 3) : tensor<4x1000xf32> -> (tensor<4x3xf32>, tensor<4x3xi32>)
  return %values : tensor<4x3xf32>
}
