// RUN: weft opt %s --passes=lower-types | FileCheck %s

// CHECK-LABEL: @a_product_is_four_real_ones(%arg0: tensor<9x2xf32>) -> tensor<9x2xf32>
// CHECK-SAME: weft.declared_type = (tensor<3x3xcomplex<f32>>) -> tensor<3x3xcomplex<f32>>
// CHECK-COUNT-4: dot_general {{.*}} -> tensor<3x3xf32>
// CHECK-NOT: complex
// CHECK: return
func.func @a_product_is_four_real_ones(%z: tensor<3x3xcomplex<f32>>) -> tensor<3x3xcomplex<f32>> {
  %0 = stablehlo.dot_general %z, %z, contracting_dims = [1] x [0] : (tensor<3x3xcomplex<f32>>, tensor<3x3xcomplex<f32>>) -> tensor<3x3xcomplex<f32>>
  return %0 : tensor<3x3xcomplex<f32>>
}

// CHECK-LABEL: @a_tiny_float_moves_as_its_bits
// CHECK-NEXT: stablehlo.reverse %arg0, dims = [0] : tensor<4xui8>
// CHECK-NEXT: return
func.func @a_tiny_float_moves_as_its_bits(%x: tensor<4xf8E5M2>) -> tensor<4xf8E5M2> {
  %0 = stablehlo.reverse %x, dims = [0] : tensor<4xf8E5M2>
  return %0 : tensor<4xf8E5M2>
}
