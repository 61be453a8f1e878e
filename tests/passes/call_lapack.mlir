// RUN: weft opt %s --passes=call-lapack | FileCheck %s
// RUN: weft opt %s --passes=export-lapack | FileCheck %s --check-prefix=EXPORT

// CHECK: stablehlo.transpose %arg0, dims = [1, 0]
// CHECK: @lapack_sgeqrf_ffi{{.*}} -> (tensor<2x5xf32>, tensor<2xf32>)
// CHECK: @lapack_sorgqr_ffi
// EXPORT: @lapack_sgeqrf_ffi(%arg0) {{.*}}operand_layouts = [dense<[0, 1]>
func.func @main(%a: tensor<5x2xf32>) -> (tensor<5x2xf32>, tensor<2x2xf32>) {
  %q, %r = weft.qr %a : (tensor<5x2xf32>) -> (tensor<5x2xf32>, tensor<2x2xf32>)
  return %q, %r : tensor<5x2xf32>, tensor<2x2xf32>
}
