// RUN: weft opt %s --passes=differentiate | FileCheck %s
// The shape of backward graphs. Their values are checked by finite differences in tests/core.

// CHECK-LABEL: @products_need_no_transposes
// CHECK-NEXT: dot_general %arg2, %arg1, contracting_dims = [1] x [1]
// CHECK-NEXT: dot_general %arg0, %arg2, contracting_dims = [0] x [0]
// CHECK-NEXT: return
func.func @products_need_no_transposes(%x: tensor<8x16xf32>, %w: tensor<16x4xf32>, %g: tensor<8x4xf32>) -> (tensor<8x16xf32>, tensor<16x4xf32>) {
  %0 = weft.watch %x : tensor<8x16xf32>
  %1 = weft.watch %w : tensor<16x4xf32>
  %2 = stablehlo.dot_general %0, %1, contracting_dims = [1] x [0] : (tensor<8x16xf32>, tensor<16x4xf32>) -> tensor<8x4xf32>
  %3:2 = weft.pullback(%2) by(%0, %1) seeds(%g) : (tensor<8x4xf32>, tensor<8x16xf32>, tensor<16x4xf32>, tensor<8x4xf32>) -> (tensor<8x16xf32>, tensor<16x4xf32>)
  return %3#0, %3#1 : tensor<8x16xf32>, tensor<16x4xf32>
}

// A table that is also the output layer: its rows are added into the product's gradient.
// CHECK-LABEL: @an_embedding_is_scattered_in_place
// CHECK: %[[PRODUCT:.*]] = stablehlo.dot_general {{.*}} -> tensor<16x4xf32>
// CHECK: %[[TOTAL:.*]] = "stablehlo.scatter"(%[[PRODUCT]],
// CHECK: return %[[TOTAL]]
func.func @an_embedding_is_scattered_in_place(%table: tensor<16x4xf32>, %ids: tensor<8xi32>, %g: tensor<8x16xf32>) -> tensor<16x4xf32> {
  %0 = weft.watch %table : tensor<16x4xf32>
  %1 = "stablehlo.gather"(%0, %ids) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 4>}> : (tensor<16x4xf32>, tensor<8xi32>) -> tensor<8x4xf32>
  %2 = stablehlo.dot_general %1, %0, contracting_dims = [1] x [1] : (tensor<8x4xf32>, tensor<16x4xf32>) -> tensor<8x16xf32>
  %3 = weft.pullback(%2) by(%0) seeds(%g) : (tensor<8x16xf32>, tensor<16x4xf32>, tensor<8x16xf32>) -> tensor<16x4xf32>
  return %3 : tensor<16x4xf32>
}

// Only the carry is stacked: the exponential moves out, xs is sliced again, the sine recomputed.
// CHECK-LABEL: @a_scan_stacks_only_what_varies
// CHECK: stablehlo.exponential
// CHECK: %[[FORWARD:.*]]:2 = weft.scan
// CHECK: weft.scan({{.*}}) over(%[[FORWARD]]#1, %arg2) {{.*}}reverse = true
// CHECK-NOT: stablehlo.exponential
// CHECK: stablehlo.sine
func.func @a_scan_stacks_only_what_varies(%h: tensor<4xf32>, %k: tensor<4xf32>, %xs: tensor<8x4xf32>) -> tensor<4xf32> {
  %0 = weft.watch %h : tensor<4xf32>
  %1 = weft.scan(%0) over(%xs) {length = 8 : i64} : (tensor<4xf32>, tensor<8x4xf32>) -> tensor<4xf32> {
  ^bb0(%c: tensor<4xf32>, %x: tensor<4xf32>):
    %scale = stablehlo.exponential %k : tensor<4xf32>
    %sine = stablehlo.sine %c : tensor<4xf32>
    %a = stablehlo.multiply %sine, %x : tensor<4xf32>
    %b = stablehlo.multiply %a, %scale : tensor<4xf32>
    %next = stablehlo.multiply %b, %sine : tensor<4xf32>
    stablehlo.return %next : tensor<4xf32>
  }
  %2 = weft.pullback(%1) by(%0) seeds(%k) : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}
