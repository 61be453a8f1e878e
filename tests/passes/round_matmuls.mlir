// RUN: weft opt %s --passes=round-matmuls --matmul_precision=bf16 | FileCheck %s

!m = tensor<2x2xf32>

// CHECK-LABEL: @by_the_option
// CHECK-COUNT-2: reduce_precision {{.*}} e8m7
func.func @by_the_option(%x: !m, %y: !m) -> !m {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (!m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @high
// CHECK-COUNT-2: reduce_precision {{.*}} e8m10
func.func @high(%x: !m, %y: !m) -> !m {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0], precision = [HIGH, HIGH] : (!m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @highest
// CHECK-NEXT: dot_general %arg0, %arg1
func.func @highest(%x: !m, %y: !m) -> !m {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST] : (!m, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: @by_its_algorithm
// CHECK-COUNT-2: convert {{.*}} -> tensor<2x2xf16>
// CHECK-NOT: reduce_precision
// CHECK: dot_general {{.*}} [HIGHEST, HIGHEST]
func.func @by_its_algorithm(%x: !m, %y: !m) -> !m {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0], algorithm = <lhs_precision_type = f16, rhs_precision_type = f16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (!m, !m) -> !m
  return %0 : !m
}
