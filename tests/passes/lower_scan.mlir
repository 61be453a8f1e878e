// RUN: weft opt %s --passes=lower-scan | FileCheck %s

// The stacked output needs no zeros, since every step writes its slice.
// CHECK: weft.empty : tensor<5xf32>
// CHECK: stablehlo.while
// CHECK: stablehlo.dynamic_slice %arg1
// CHECK: stablehlo.add
// CHECK: stablehlo.dynamic_update_slice
// CHECK-NOT: weft.scan
func.func @main(%start: tensor<f32>, %xs: tensor<5xf32>) -> tensor<5xf32> {
  %0:2 = weft.scan(%start) over(%xs) {length = 5 : i64} : (tensor<f32>, tensor<5xf32>) -> (tensor<f32>, tensor<5xf32>) {
  ^bb0(%total: tensor<f32>, %x: tensor<f32>):
    %next = stablehlo.add %total, %x : tensor<f32>
    stablehlo.return %next, %next : tensor<f32>, tensor<f32>
  }
  return %0#1 : tensor<5xf32>
}
