// RUN: rm -rf %t && weft compile %s --runtime=gpu --output=%t.weft --dump_to=%t
// RUN: cat %t/*/*-estimate.txt | FileCheck %s

// The matmul has 2 x 4096^3 operations at 989e12 a second, and the negation moves 2 x 2^25 bytes
// at 3.35e12.
// CHECK: An ESTIMATE, not a measurement: a call takes at least 0.159 ms
// CHECK: 1 139.0 - {{.*}} 137.44 0.000 {{.*}}(cuBLASLt bf16)
// CHECK: 1 20.0 16384 128 {{.*}} 67.11 0.00 {{.*}}negate
func.func @main(%x: tensor<4096x4096xbf16>, %y: tensor<4096x4096xbf16>) -> (tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
  %1 = stablehlo.negate %x : tensor<4096x4096xbf16>
  return %0, %1 : tensor<4096x4096xbf16>, tensor<4096x4096xbf16>
}
