// RUN: weft opt %s --passes=inline,simplify | FileCheck %s

// CHECK-LABEL: @keeps_nans_and_signed_zeros
// CHECK: %[[SUM:.*]] = stablehlo.add %arg0
// CHECK: %[[PRODUCT:.*]] = stablehlo.multiply %arg0
// CHECK: return %[[SUM]], %[[PRODUCT]], %arg0
func.func @keeps_nans_and_signed_zeros(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<4xf32>
  %one = stablehlo.constant dense<1.0> : tensor<4xf32>
  %sum = stablehlo.add %x, %zero : tensor<4xf32>
  %product = stablehlo.multiply %x, %zero : tensor<4xf32>
  %same = stablehlo.multiply %x, %one : tensor<4xf32>
  return %sum, %product, %same : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

func.func private @spread_sine(%x: tensor<4xf32>) -> tensor<9x4xf32> {
  %wide = stablehlo.broadcast_in_dim %x, dims = [1] : (tensor<4xf32>) -> tensor<9x4xf32>
  %sine = stablehlo.sine %wide : tensor<9x4xf32>
  return %sine : tensor<9x4xf32>
}

// CHECK-LABEL: @computes_once_before_broadcasting
// CHECK-NEXT: %[[SINE:.*]] = stablehlo.sine %arg0 : tensor<4xf32>
// CHECK-NEXT: %[[WIDE:.*]] = stablehlo.broadcast_in_dim %[[SINE]]
// CHECK-NEXT: return %[[WIDE]], %[[WIDE]]
func.func @computes_once_before_broadcasting(%x: tensor<4xf32>) -> (tensor<9x4xf32>, tensor<9x4xf32>) {
  %a = call @spread_sine(%x) : (tensor<4xf32>) -> tensor<9x4xf32>
  %b = call @spread_sine(%x) : (tensor<4xf32>) -> tensor<9x4xf32>
  return %a, %b : tensor<9x4xf32>, tensor<9x4xf32>
}
