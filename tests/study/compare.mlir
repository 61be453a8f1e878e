// RUN: rm -rf %t && weft bench %s --compare=runtime --min_time=0s --feed_back=1 --out=%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=PAGE < %t/compare.html
// RUN: not weft bench %s --compare=fuson 2>&1 | FileCheck %s --check-prefix=TYPO
// RUN: not weft bench %s --compare=matmul_precision --min_time=0s --tolerance=1e-6 2>&1 | FileCheck %s --check-prefix=DIFFER
// RUN: not weft study loop-runtime --out=%s 2>&1 | FileCheck %s --check-prefix=FOLDER
// RUN: not weft study gpt 2>&1 | FileCheck %s --check-prefix=STUDY

// CHECK: --runtime=compiled {{.*}} to
// CHECK-NEXT: --runtime=thunk {{.*}} equal results
// CHECK: - --runtime=compiled is the baseline. It compiles in
// PAGE: <td>--runtime=thunk<td><svg
// TYPO: not 'fuson'; did you mean fusion?
// DIFFER: '--matmul_precision=tf32' and '--matmul_precision=highest' differ
// FOLDER: cannot write to the folder
// STUDY: did you mean gpt2?
func.func @main(%x: tensor<8x8xf32> {jax.buffer_donor = true}) -> tensor<8x8xf32> {
  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %z = stablehlo.sine %y : tensor<8x8xf32>
  return %z : tensor<8x8xf32>
}
