// Tuples, a token, and a loop within a comparator, which orders by the sum of the digits.

// RUN: weft run %s --check | FileCheck %s
// CHECK: [100, 10, 2, 21, 30, 9, 55]
// CHECK: 7
func.func @main() -> tuple<tensor<7xi32>, tuple<tensor<i32>>> {
  %x = stablehlo.constant dense<[55, 100, 21, 9, 10, 30, 2]> : tensor<7xi32>
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %left = func.call @digits(%a) : (tensor<i32>) -> tensor<i32>
    %right = func.call @digits(%b) : (tensor<i32>) -> tensor<i32>
    %less = stablehlo.compare LT, %left, %right : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<7xi32>) -> tensor<7xi32>
  %seven = stablehlo.constant dense<7> : tensor<i32>
  %token = stablehlo.create_token : !stablehlo.token
  %both = stablehlo.tuple %token, %seven : tuple<!stablehlo.token, tensor<i32>>
  %again = stablehlo.get_tuple_element %both[1] : (tuple<!stablehlo.token, tensor<i32>>) -> tensor<i32>
  %inner = stablehlo.tuple %again : tuple<tensor<i32>>
  %all = stablehlo.tuple %sorted, %inner : tuple<tensor<7xi32>, tuple<tensor<i32>>>
  return %all : tuple<tensor<7xi32>, tuple<tensor<i32>>>
}

!state = tuple<tensor<i32>, tensor<i32>>
func.func private @digits(%x: tensor<i32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %ten = stablehlo.constant dense<10> : tensor<i32>
  %start = stablehlo.tuple %x, %zero : !state
  %end = stablehlo.while(%s = %start) : !state
  cond {
    %rest = stablehlo.get_tuple_element %s[0] : (!state) -> tensor<i32>
    %more = stablehlo.compare GT, %rest, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %rest = stablehlo.get_tuple_element %s[0] : (!state) -> tensor<i32>
    %sum = stablehlo.get_tuple_element %s[1] : (!state) -> tensor<i32>
    %tens = stablehlo.divide %rest, %ten : tensor<i32>
    %digit = stablehlo.remainder %rest, %ten : tensor<i32>
    %total = stablehlo.add %sum, %digit : tensor<i32>
    %next = stablehlo.tuple %tens, %total : !state
    stablehlo.return %next : !state
  }
  %result = stablehlo.get_tuple_element %end[1] : (!state) -> tensor<i32>
  return %result : tensor<i32>
}
