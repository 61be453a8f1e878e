// RUN: weft opt %s --passes=partition | FileCheck %s

sdy.mesh @mesh = <["x"=4]>

// Each device has two rows. The sum over them needs all devices, and the donation stays.
// CHECK: @main(%arg0: tensor<2x3xf32> {jax.buffer_donor = true}) -> (tensor<2x3xf32>, tensor<3xf32>)
// CHECK-SAME: weft.partition = array<i64: 4, 0, 8, 0, 8, -1, 0>
// CHECK: stablehlo.tanh {{.*}} : tensor<2x3xf32>
// CHECK: stablehlo.reduce
// CHECK: stablehlo.all_reduce
func.func @main(%x: tensor<8x3xf32> {tf.aliasing_output = 0 : i32}) -> (tensor<8x3xf32>, tensor<3xf32>) {
  %split = sdy.sharding_constraint %x <@mesh, [{"x"}, {}]> : tensor<8x3xf32>
  %y = stablehlo.tanh %split : tensor<8x3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<8x3xf32>, tensor<f32>) -> tensor<3xf32>
  return %y, %sum : tensor<8x3xf32>, tensor<3xf32>
}
