// RUN: weft opt %s --passes=sort-scatters --runtime=gpu-sim | FileCheck %s
// RUN: weft opt %s --passes=sort-scatters | FileCheck %s --check-prefix=CPU

// CPU-NOT: stablehlo.{{sort|select}}

// CHECK-LABEL: @segments
// CHECK: stablehlo.sort
// CHECK: stablehlo.scatter{{.*}}unique_indices = true
func.func @segments(%x: tensor<10xf32>, %i: tensor<5000x1xi32>, %u: tensor<5000xf32>) -> tensor<10xf32> {
  %0 = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<10xf32>, tensor<5000x1xi32>, tensor<5000xf32>) -> tensor<10xf32>
  return %0 : tensor<10xf32>
}

// CHECK-LABEL: @one_in_each_row
// CHECK-NOT: stablehlo.scatter
// CHECK: stablehlo.select
func.func @one_in_each_row(%i: tensor<8x1xi32>, %u: tensor<8xf32>) -> tensor<8x100xf32> {
  %zeros = stablehlo.constant dense<0.0> : tensor<8x100xf32>
  %0 = "stablehlo.scatter"(%zeros, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<8x100xf32>, tensor<8x1xi32>, tensor<8xf32>) -> tensor<8x100xf32>
  return %0 : tensor<8x100xf32>
}
