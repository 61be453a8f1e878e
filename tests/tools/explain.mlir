// RUN: rm -rf %t && mkdir -p %t && cd %t
// RUN: weft explain %s --output=report.html | FileCheck %s
// RUN: grep -q 'The loop takes 5000 steps' report.html
// RUN: weft compile %s --output=loop.weft && weft explain loop.weft | FileCheck %s
// RUN: weft explain %s --runtime=gpu-sim --json | FileCheck %s --check-prefix=GPU
// RUN: not weft explain %s --output=%s 2>&1 | FileCheck %s --check-prefix=OVER
// RUN: not weft explain %s --output=report.pdf 2>&1 | FileCheck %s --check-prefix=ENDING
// RUN: weft bench %s --calls=2 --profile --dump_to=dump 2>&1 | FileCheck %s --check-prefix=PROFILE
// RUN: weft bench %s --compare=disable --min_time=1ms | FileCheck %s --check-prefix=ABLATION

// CHECK: takes {{.*}} a call
// CHECK: 1. model.py:7
// CHECK-NEXT: from x. The loop takes 5000 steps

// GPU: "floor_ms": null
// GPU: "cause": "tiny_steps"

// OVER: --output

// ENDING-NOT: a call
// ENDING: report.pdf: end the name in .html, .json or .txt
// ENDING-NOT: a call

// PROFILE: ms a call {{.*}} line
// PROFILE-NEXT: model.py:8, by its work within k{{[0-9]+}}_while

// ABLATION: - --vectorize=off
// ABLATION: - --vectorize=llvm --noalias_metadata
// ABLATION: metadata's.

func.func @main(%x: tensor<4xf32> loc("x")) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %steps = stablehlo.constant dense<5000> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<4xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %steps : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %cosine = stablehlo.cosine %y : tensor<4xf32> loc("model.py":8:1)
    stablehlo.return %next, %cosine : tensor<i32>, tensor<4xf32>
  } loc("model.py":7:1)
  return %end#1 : tensor<4xf32>
}
