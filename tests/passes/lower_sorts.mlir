// RUN: weft opt %s --passes=lower-sorts,simplify | FileCheck %s
// RUN: weft opt %s --passes=lower-sorts --runtime=gpu-sim | FileCheck %s --check-prefix=GPU
// RUN: weft run %s --check

// CHECK-LABEL: @main
// CHECK: custom_call @weft.sort({{.*}}) : (tensor<3x100xui32>) -> tensor<3x5xi32>
// CHECK-NOT: stablehlo.gather
// GPU-NOT: weft.sort
func.func @main(%x: tensor<3x100xf32>) -> tensor<3x5xi32> {
  %i = stablehlo.iota dim = 1 : tensor<3x100xi32>
  %0:2 = "stablehlo.sort"(%x, %i) <{dimension = 1 : i64}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<i32>):
    %p = stablehlo.abs %a : tensor<f32>
    %q = stablehlo.abs %b : tensor<f32>
    %less = stablehlo.compare LT, %q, %p, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<3x100xf32>, tensor<3x100xi32>) -> (tensor<3x100xf32>, tensor<3x100xi32>)
  %1 = stablehlo.slice %0#1 [0:3, 0:5] : (tensor<3x100xi32>) -> tensor<3x5xi32>
  return %1 : tensor<3x5xi32>
}

// CHECK-LABEL: @short_lines_are_counted
// CHECK-NOT: {{stablehlo.sort|weft.sort}}
// CHECK: stablehlo.gather
func.func @short_lines_are_counted(%x: tensor<100x5xi16>) -> tensor<100x5xi16> {
  %0 = "stablehlo.sort"(%x) <{dimension = 1 : i64}> ({
  ^bb0(%a: tensor<i16>, %b: tensor<i16>):
    %less = stablehlo.compare LT, %a, %b : (tensor<i16>, tensor<i16>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<100x5xi16>) -> tensor<100x5xi16>
  return %0 : tensor<100x5xi16>
}

// CHECK-LABEL: @sides_that_differ
// CHECK: stablehlo.sort
func.func @sides_that_differ(%x: tensor<100xi32>) -> tensor<100xi32> {
  %0 = "stablehlo.sort"(%x) <{dimension = 0 : i64}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %p = stablehlo.abs %a : tensor<i32>
    %less = stablehlo.compare LT, %p, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<100xi32>) -> tensor<100xi32>
  return %0 : tensor<100xi32>
}
