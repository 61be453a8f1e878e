// RUN: weft opt %s --passes=fuse,schedule | FileCheck %s

// The kernel that can overwrite the donated argument waits for its other reader.
// CHECK: stablehlo.reduce
// CHECK: stablehlo.negate
func.func @main(%x: tensor<1000xf32> {jax.buffer_donor = true}) -> (tensor<1000xf32>, tensor<f32>) {
  %0 = stablehlo.negate %x : tensor<1000xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %1 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<1000xf32>, tensor<f32>) -> tensor<f32>
  return %0, %1 : tensor<1000xf32>, tensor<f32>
}
