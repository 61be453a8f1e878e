// A file does not depend on the cores of the machine that compiles it.

// RUN: weft compile %s --output=%t.all.weft
// RUN: taskset -c $(taskset -cp $$ | sed 's/.*[ ,-]//') weft compile %s --output=%t.one.weft
// RUN: cmp %t.all.weft %t.one.weft

// Its matmul has tasks enough for 64 threads.
// RUN: rm -rf %t.dump && weft compile %s --output=%t.weft --dump_to=%t.dump
// RUN: cat $(find %t.dump -name '*-schedule.txt') | FileCheck %s
// CHECK: dot_general{{.*}}, {{6[4-9]|[7-9][0-9]|[0-9][0-9][0-9]+}} tasks
// RUN: weft run %t.one.weft --threads=1 --output=%t.1.safetensors
// RUN: weft run %t.one.weft --threads=7 --output=%t.7.safetensors
// RUN: cmp %t.1.safetensors %t.7.safetensors
func.func @main() -> tensor<768x1024xf32> {
  %count = stablehlo.iota dim = 0 : tensor<917504xf32>
  %waves = stablehlo.sine %count : tensor<917504xf32>
  %stored = stablehlo.optimization_barrier %waves : tensor<917504xf32>
  %first = stablehlo.slice %stored [0:393216] : (tensor<917504xf32>) -> tensor<393216xf32>
  %rest = stablehlo.slice %stored [393216:917504] : (tensor<917504xf32>) -> tensor<524288xf32>
  %a = stablehlo.reshape %first : (tensor<393216xf32>) -> tensor<768x512xf32>
  %b = stablehlo.reshape %rest : (tensor<524288xf32>) -> tensor<512x1024xf32>
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<768x512xf32>, tensor<512x1024xf32>) -> tensor<768x1024xf32>
  %1 = stablehlo.tanh %0 : tensor<768x1024xf32>
  return %1 : tensor<768x1024xf32>
}
