// RUN: weft opt %s --passes=call-libraries,simplify | FileCheck %s
// RUN: weft opt %s --passes=call-libraries --disable=small-solvers | FileCheck %s --check-prefix=OFF

// CHECK-LABEL: @small
// CHECK-NEXT: stablehlo.cholesky
// OFF: @lapack_spotrf_ffi
func.func @small(%a: tensor<6x6xf32>) -> tensor<6x6xf32> {
  %0 = stablehlo.cholesky %a, lower = true : tensor<6x6xf32>
  return %0 : tensor<6x6xf32>
}

// CHECK-LABEL: @large_is_not_transposed
// CHECK-NEXT: custom_call @lapack_dpotrf_ffi(%arg0) {{.*}}uplo = 85
func.func @large_is_not_transposed(%a: tensor<60x60xf64>) -> tensor<60x60xf64> {
  %0 = stablehlo.cholesky %a, lower = true : tensor<60x60xf64>
  return %0 : tensor<60x60xf64>
}

// CHECK-LABEL: @fft
// CHECK-NEXT: custom_call @weft.fft(%arg0) {{.*}}inverse = false, rank = 1
func.func @fft(%x: tensor<8xf32>) -> tensor<5xcomplex<f32>> {
  %0 = stablehlo.fft %x, type = RFFT, length = [8] : (tensor<8xf32>) -> tensor<5xcomplex<f32>>
  return %0 : tensor<5xcomplex<f32>>
}
