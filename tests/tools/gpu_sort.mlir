// A long sort whose comparator is no order on keys, which a grid takes through a bitonic network.
// RUN: weft run %s --runtime=gpu-sim --check
// RUN: weft opt %s --passes=lower-sorts --runtime=gpu-sim | FileCheck %s

// CHECK-NOT: stablehlo.sort
func.func @main(%x: tensor<2500x2xf32>) -> (tensor<2500x2xf32>, tensor<2500x2xi32>) {
  %keys = stablehlo.round_nearest_even %x : tensor<2500x2xf32>
  %places = stablehlo.iota dim = 0 : tensor<2500x2xi32>
  %0:2 = "stablehlo.sort"(%keys, %places) <{dimension = 0 : i64, is_stable = true}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<2500x2xf32>, tensor<2500x2xi32>) -> (tensor<2500x2xf32>, tensor<2500x2xi32>)
  return %0#0, %0#1 : tensor<2500x2xf32>, tensor<2500x2xi32>
}
