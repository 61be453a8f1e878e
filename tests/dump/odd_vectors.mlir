// Sums that are 48 wide stay in whole registers from one step to the next.
// RUN: rm -rf %t && weft compile %s --target=x86-64-v4 --output=%t.weft --dump_to=%t
// RUN: cat %t/*/*.s | FileCheck %s --implicit-check-not=vinsertps
// CHECK: vfmadd{{.*}}zmm
func.func @main(%a: tensor<64x64xf32>, %b: tensor<64x48xf32>) -> tensor<64x48xf32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<64x64xf32>, tensor<64x48xf32>) -> tensor<64x48xf32>
  return %0 : tensor<64x48xf32>
}
