// RUN: weft opt %s --passes=lower-dots | FileCheck %s

// CHECK-LABEL: @free_dimensions_become_rows
// CHECK: dot_general {{.*}} : (tensor<600x512xf32>, tensor<512x256xf32>) -> tensor<600x256xf32>
func.func @free_dimensions_become_rows(%x: tensor<6x100x512xf32>, %w: tensor<256x512xf32>) -> tensor<6x100x256xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [2] x [1] : (tensor<6x100x512xf32>, tensor<256x512xf32>) -> tensor<6x100x256xf32>
  return %0 : tensor<6x100x256xf32>
}

// CHECK-LABEL: @a_vector_makes_a_reduction
// CHECK-NOT: dot_general
// CHECK: stablehlo.multiply
// CHECK: stablehlo.reduce
func.func @a_vector_makes_a_reduction(%m: tensor<7x5xf32>, %v: tensor<5xf32>) -> tensor<7xf32> {
  %0 = stablehlo.dot_general %m, %v, contracting_dims = [1] x [0] : (tensor<7x5xf32>, tensor<5xf32>) -> tensor<7xf32>
  return %0 : tensor<7xf32>
}

// CHECK-LABEL: @an_outer_product_is_elementwise
// CHECK-NOT: dot_general
// CHECK: %[[PRODUCT:.*]] = stablehlo.multiply {{.*}} : tensor<7x32xf32>
// CHECK: stablehlo.add {{.*}}, %[[PRODUCT]]
func.func @an_outer_product_is_elementwise(%u: tensor<7x1xf32>, %v: tensor<1x32xf32>) -> tensor<7x32xf32> {
  %0 = stablehlo.dot_general %u, %v, contracting_dims = [1] x [0] : (tensor<7x1xf32>, tensor<1x32xf32>) -> tensor<7x32xf32>
  return %0 : tensor<7x32xf32>
}

// CHECK-LABEL: @few_columns_become_few_rows
// CHECK: dot_general {{.*}} -> tensor<3x500xf32>
func.func @few_columns_become_few_rows(%x: tensor<900x500xf32>, %g: tensor<900x3xf32>) -> tensor<500x3xf32> {
  %0 = stablehlo.dot_general %x, %g, contracting_dims = [0] x [0] : (tensor<900x500xf32>, tensor<900x3xf32>) -> tensor<500x3xf32>
  return %0 : tensor<500x3xf32>
}
