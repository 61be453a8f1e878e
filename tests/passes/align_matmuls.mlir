// RUN: weft opt %s --passes=expand,lower-dots,simplify,choose-matmuls,align-matmuls --runtime=gpu-sim | FileCheck %s

// Both matmuls read one padded copy of the table, and the first rounds before it is cut.
// CHECK-LABEL: @odd_vocabulary
// CHECK: pad %arg1{{.*}} -> tensor<1008x64xbf16>
// CHECK: dot_general {{.*}} -> tensor<128x1008xf32>
// CHECK-NEXT: convert {{.*}} -> tensor<128x1008xbf16>
// CHECK-NEXT: slice
// CHECK-NOT: pad %arg1
// CHECK: dot_general {{.*}}(tensor<128x1008xf32>, tensor<1008x64xf32>)
func.func @odd_vocabulary(%x: tensor<128x64xbf16>, %table: tensor<1001x64xbf16>) -> tensor<128x64xbf16> {
  %0 = stablehlo.dot_general %x, %table, contracting_dims = [1] x [1] : (tensor<128x64xbf16>, tensor<1001x64xbf16>) -> tensor<128x1001xbf16>
  %1 = stablehlo.tanh %0 : tensor<128x1001xbf16>
  %2 = stablehlo.dot_general %1, %table, contracting_dims = [1] x [0] : (tensor<128x1001xbf16>, tensor<1001x64xbf16>) -> tensor<128x64xbf16>
  return %2 : tensor<128x64xbf16>
}

// CHECK-LABEL: @bytes
// CHECK: transpose {{.*}}weft.packed{{.*}} -> tensor<64x128xi8>
func.func @bytes(%x: tensor<64x128xi8>, %w: tensor<128x64xi8>) -> tensor<64x64xi32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<64x128xi8>, tensor<128x64xi8>) -> tensor<64x64xi32>
  return %0 : tensor<64x64xi32>
}

// CHECK-LABEL: @off_tensor_cores
// CHECK-NOT: pad
func.func @off_tensor_cores(%x: tensor<128x65xf32>, %w: tensor<65x1001xf32>) -> tensor<128x1001xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<128x65xf32>, tensor<65x1001xf32>) -> tensor<128x1001xf32>
  return %0 : tensor<128x1001xf32>
}
