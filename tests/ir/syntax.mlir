// The pretty forms print as JAX writes them, and the generic forms mean the same.
// RUN: weft opt %s | FileCheck %s
// RUN: weft opt %s --locations --output=%t && weft opt %t | FileCheck %s

// CHECK-LABEL: @generic
func.func @generic(%x: tensor<2x3xf32>, %zero: tensor<f32>, %image: tensor<1x4x3xf32>) {
  // CHECK-NEXT: stablehlo.constant dense<[1, 2]> : tensor<2xui8>
  %0 = "stablehlo.constant"() <{value = dense<[1, 2]> : tensor<2xui8>}> : () -> tensor<2xui8>
  // CHECK-NEXT: stablehlo.compare GT, %arg0, %arg0, FLOAT : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
  %1 = "stablehlo.compare"(%x, %x) <{compare_type = #stablehlo<comparison_type FLOAT>, comparison_direction = #stablehlo<comparison_direction GT>}> : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
  // CHECK-NEXT: stablehlo.select %1, %arg0, %arg0 : tensor<2x3xi1>, tensor<2x3xf32>
  %2 = "stablehlo.select"(%1, %x, %x) : (tensor<2x3xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: chlo.zeta %arg1, %arg1 : tensor<f32>, tensor<f32> -> tensor<f32>
  %3 = "chlo.zeta"(%zero, %zero) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: stablehlo.slice %arg0 [0:1, 0:3:2] : (tensor<2x3xf32>) -> tensor<1x2xf32>
  %4 = "stablehlo.slice"(%x) <{limit_indices = array<i64: 1, 3>, start_indices = array<i64: 0, 0>, strides = array<i64: 1, 2>}> : (tensor<2x3xf32>) -> tensor<1x2xf32>
  // CHECK-NEXT: stablehlo.dot_general %arg0, %arg0, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [DEFAULT, HIGHEST] :
  %5 = "stablehlo.dot_general"(%x, %x) <{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision HIGHEST>]}> : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2xf32>
  // CHECK-NEXT: stablehlo.convolution(%arg2, %arg2) dim_numbers = [b, 0, f]x[o, 0, i]->[f, b, 0], window = {stride = [2], pad = {{\[\[}}1, 1]], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} :
  %6 = "stablehlo.convolution"(%image, %image) <{batch_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, 0, f]x[o, 0, i]->[f, b, 0]>, feature_group_count = 1 : i64, padding = dense<1> : tensor<1x2xi64>, window_reversal = array<i1: true>, window_strides = array<i64: 2>}> : (tensor<1x4x3xf32>, tensor<1x4x3xf32>) -> tensor<1x1x2xf32>
  // CHECK-NEXT: stablehlo.reduce(%arg0 init: %arg1) applies stablehlo.add across dimensions = [1] :
  %7 = "stablehlo.reduce"(%x, %zero) <{dimensions = array<i64: 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = "stablehlo.add"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%sum) : (tensor<f32>) -> ()
  }) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  // CHECK-NEXT: stablehlo.reduce(%arg0 init: %arg1), (%2 init: %3) across dimensions = [0] :
  // CHECK-NEXT: reducer(%arg3: tensor<f32>, %arg5: tensor<f32>) (%arg4: tensor<f32>, %arg6: tensor<f32>) {
  // CHECK-NEXT: stablehlo.return %arg4, %arg5
  %8:2 = "stablehlo.reduce"(%x, %2, %zero, %3) <{dimensions = array<i64: 0>}> ({
  ^bb0(%a0: tensor<f32>, %a1: tensor<f32>, %b0: tensor<f32>, %b1: tensor<f32>):
    "stablehlo.return"(%a1, %b0) : (tensor<f32>, tensor<f32>) -> ()
  }) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<f32>, tensor<f32>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// CHECK-LABEL: @pretty
func.func @pretty(%x: tensor<3xf32>, %go: tensor<i1>) {
  // CHECK-NEXT: stablehlo.reduce_precision %arg0, format = e5m10 : tensor<3xf32>
  %0 = stablehlo.reduce_precision %x, format = e5m10 : tensor<3xf32>
  // CHECK-NEXT: {my.note = #my.attribute<1>, result_accuracy = #stablehlo.result_accuracy<ulps = 1>}
  %1 = stablehlo.tanh %x {my.note = #my.attribute<1>, result_accuracy = #stablehlo.result_accuracy<ulps = 1>} : tensor<3xf32>
  // CHECK-NEXT: algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
  %2 = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  // CHECK-NEXT: stablehlo.while(%arg2 = %arg1) : tensor<i1>
  // CHECK-NEXT: cond {
  // CHECK-NEXT: stablehlo.return %arg2
  // CHECK-NEXT: } do {
  // CHECK-NEXT: stablehlo.not %arg2
  %3 = stablehlo.while(%iterArg = %go) : tensor<i1>
  cond {
    stablehlo.return %iterArg : tensor<i1>
  } do {
    %stop = stablehlo.not %iterArg : tensor<i1>
    stablehlo.return %stop : tensor<i1>
  }
  return
}
