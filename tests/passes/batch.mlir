// RUN: weft opt %s --passes=batch | FileCheck %s

// CHECK-LABEL: @a_loop_with_a_predicate_for_each_lane
// CHECK: stablehlo.while
// CHECK: stablehlo.compare
// CHECK: stablehlo.reduce{{.*}} stablehlo.or
// CHECK: do
// CHECK: %[[RUNNING:.*]] = stablehlo.compare
// CHECK: %[[NEXT:.*]] = stablehlo.add
// CHECK: stablehlo.select %[[RUNNING]], %[[NEXT]],
func.func @a_loop_with_a_predicate_for_each_lane(%starts: tensor<5xi32>, %limit: tensor<i32>) -> tensor<5xi32> {
  %0 = weft.vmap(%starts) {size = 5 : i64} : (tensor<5xi32>) -> tensor<5xi32> {
  ^bb0(%start: tensor<i32>):
    %1 = stablehlo.while(%n = %start) : tensor<i32>
    cond {
      %more = stablehlo.compare LT, %n, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %twice = stablehlo.add %n, %n : tensor<i32>
      stablehlo.return %twice : tensor<i32>
    }
    stablehlo.return %1 : tensor<i32>
  }
  return %0 : tensor<5xi32>
}

// CHECK-LABEL: @what_lanes_share_is_computed_once
// CHECK-NEXT: stablehlo.tanh %arg1 : tensor<3x2xf32>
// CHECK-NEXT: dot_general {{.*}} (tensor<5x3xf32>, tensor<3x2xf32>) -> tensor<5x2xf32>
// CHECK-NEXT: return
func.func @what_lanes_share_is_computed_once(%xs: tensor<5x3xf32>, %w: tensor<3x2xf32>) -> tensor<5x2xf32> {
  %0 = weft.vmap(%xs) {size = 5 : i64} : (tensor<5x3xf32>) -> tensor<5x2xf32> {
  ^bb0(%x: tensor<3xf32>):
    %1 = stablehlo.tanh %w : tensor<3x2xf32>
    %2 = stablehlo.dot_general %x, %1, contracting_dims = [0] x [0] : (tensor<3xf32>, tensor<3x2xf32>) -> tensor<2xf32>
    stablehlo.return %2 : tensor<2xf32>
  }
  return %0 : tensor<5x2xf32>
}
