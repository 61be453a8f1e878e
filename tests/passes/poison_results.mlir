// RUN: weft opt %s --passes=poison-results | FileCheck %s --implicit-check-not=weft.check
// RUN: weft opt %s --passes=poison-results > %t.mlir
// RUN: weft run %t.mlir | FileCheck %s --check-prefix=RESULT

// The loop carries whether every step has passed. Only the second fails.
// CHECK: stablehlo.while({{.*}}) : tensor<i32>, tensor<i1>
// CHECK-COUNT-2: stablehlo.select
// RESULT: i32[] -2147483648
// RESULT: f32[] nan
func.func @main() -> (tensor<i32>, tensor<f32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %last = stablehlo.while(%i = %zero) : tensor<i32>
  cond {
    %more = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %passes = stablehlo.compare NE, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    weft.check %passes, "the second step" : tensor<i1>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }
  %real = stablehlo.convert %last : (tensor<i32>) -> tensor<f32>
  return %last, %real : tensor<i32>, tensor<f32>
}
