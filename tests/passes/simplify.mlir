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

// CHECK-LABEL: @asks_only_for_eigenvectors_that_are_used
// CHECK: @lapack_ssyevd_ffi(%arg0) {{.*}}mode = 78
// CHECK: @lapack_ssyevd_ffi(%arg1) {{.*}}mode = 86
!M = tensor<40x40xf32>
!V = tensor<40xf32>
func.func @asks_only_for_eigenvectors_that_are_used(%a: !M, %b: !M) -> (!V, !M) {
  %0:3 = stablehlo.custom_call @lapack_ssyevd_ffi(%a) {mhlo.backend_config = {mode = 86 : ui8, uplo = 76 : ui8}} : (!M) -> (!M, !V, tensor<i32>)
  %1:3 = stablehlo.custom_call @lapack_ssyevd_ffi(%b) {mhlo.backend_config = {mode = 86 : ui8, uplo = 76 : ui8}} : (!M) -> (!M, !V, tensor<i32>)
  return %0#1, %1#0 : !V, !M
}
