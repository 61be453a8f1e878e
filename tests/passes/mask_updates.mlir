// RUN: weft opt %s --passes=mask-updates | FileCheck %s

// The select moves from the whole tensor onto the one element.
// CHECK: %[[OLD:.*]] = stablehlo.dynamic_slice %arg0
// CHECK: %[[NEW:.*]] = stablehlo.select {{.*}}, %arg1, %[[OLD]] : tensor<1xi1>, tensor<1xf32>
// CHECK: %[[ALL:.*]] = stablehlo.dynamic_update_slice %arg0, %[[NEW]]
// CHECK: return %[[ALL]]
func.func @main(%x: tensor<1000xf32>, %new: tensor<1xf32>, %at: tensor<i32>, %on: tensor<i1>) -> tensor<1000xf32> {
  %updated = stablehlo.dynamic_update_slice %x, %new, %at : (tensor<1000xf32>, tensor<1xf32>, tensor<i32>) -> tensor<1000xf32>
  %mask = stablehlo.broadcast_in_dim %on, dims = [] : (tensor<i1>) -> tensor<1000xi1>
  %0 = stablehlo.select %mask, %updated, %x : tensor<1000xi1>, tensor<1000xf32>
  return %0 : tensor<1000xf32>
}
