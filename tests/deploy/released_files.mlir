// Files as the release b335764 wrote them, with every kind of step but a plug-in's. Their own code
// must run: compiling them again would hide a fault in reading it.

// RUN: weft run %S/Inputs/steps_v2.weft 2>&1 | FileCheck %s --implicit-check-not=again
// RUN: weft run %S/Inputs/gpu_steps_v2.weft 2>&1 | FileCheck %s --implicit-check-not=again
// CHECK: step 0
// CHECK-NEXT: step 1
// CHECK-NEXT: f32[] 262144

// RUN: weft run %S/Inputs/sharded_v2.weft 2>&1 | FileCheck %s --check-prefix=SHARDED --implicit-check-not=again
// SHARDED: i32[8] [9, 9, 11, 11, 15, 15, 15, 15]
// SHARDED: i32[] 100
