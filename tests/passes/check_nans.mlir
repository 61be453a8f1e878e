// RUN: weft opt %s --passes=check-nans | FileCheck %s

// Only an op that can make a NaN is checked.
// CHECK: %[[LOG:.*]] = stablehlo.log
// CHECK: stablehlo.compare{{.*}} %[[LOG]], %[[LOG]]
// CHECK: weft.check {{.*}}log
// CHECK: stablehlo.reverse
// CHECK-NOT: weft.check
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = stablehlo.log %x : tensor<3xf32>
  %1 = stablehlo.reverse %0, dims = [0] : tensor<3xf32>
  return %1 : tensor<3xf32>
}
