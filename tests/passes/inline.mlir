// RUN: weft opt %s --passes=inline | FileCheck %s

func.func private @square(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.multiply %x, %x : tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-NOT: @square
// CHECK: @main
// CHECK-NEXT: %[[ONCE:.*]] = stablehlo.multiply %arg0, %arg0
// CHECK-NEXT: stablehlo.multiply %[[ONCE]], %[[ONCE]]
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @square(%x) : (tensor<f32>) -> tensor<f32>
  %1 = call @square(%0) : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
