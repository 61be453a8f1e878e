// RUN: weft opt %s --passes=inline,pair-gathers | FileCheck %s
// RUN: weft run %s --check

!I = tensor<50xi32>
!F = tensor<50xf32>

func.func private @take(%table: tensor<6xf32>, %at: !I) -> !F {
  %0 = "stablehlo.gather"(%table, %at) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<6xf32>, !I) -> !F
  return %0 : !F
}

// The select makes some of the pairs no neighbours.
// CHECK: stablehlo.gather{{.*}}weft.pair = 1
// CHECK: stablehlo.gather{{.*}}weft.pair = 0
// CHECK: stablehlo.gather
// CHECK-NOT: weft.pair
func.func @main(%table: tensor<6xf32>, %i: !I, %j: !I) -> !F {
  %one = stablehlo.constant dense<1> : !I
  %before = stablehlo.subtract %i, %one : !I
  %is_odd = stablehlo.compare EQ, %j, %one : (!I, !I) -> tensor<50xi1>
  %usually = stablehlo.select %is_odd, %j, %before : tensor<50xi1>, !I
  %0 = call @take(%table, %i) : (tensor<6xf32>, !I) -> !F
  %1 = call @take(%table, %usually) : (tensor<6xf32>, !I) -> !F
  %2 = call @take(%table, %j) : (tensor<6xf32>, !I) -> !F
  %3 = stablehlo.subtract %0, %1 : !F
  %4 = stablehlo.multiply %3, %2 : !F
  return %4 : !F
}
