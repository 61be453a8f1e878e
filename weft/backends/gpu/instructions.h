// PTX's instructions for tensor cores. The simulator knows them by these names of NVVM's.

#pragma once

#include "weft/backends/emit/code_builder.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {

// In the order of MmaForm.
inline constexpr const char* kMmaIntrinsics[] = {"llvm.nvvm.mma.m16n8k16.row.col.bf16",
                                                 "llvm.nvvm.mma.m16n8k16.row.col.f32.f32",
                                                 "llvm.nvvm.mma.m16n8k8.row.col.tf32"};
inline constexpr const char* kLoadMatricesIntrinsics[] = {
    "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16",
    "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16"};
inline constexpr char kCopyAsyncIntrinsic[] = "llvm.nvvm.cp.async.cg.shared.global.16.s";
inline constexpr char kAwaitCopiesIntrinsic[] = "llvm.nvvm.cp.async.wait.all";
inline constexpr char kExp2Intrinsic[] = "llvm.nvvm.ex2.approx.ftz";
inline constexpr char kToTf32Intrinsic[] = "llvm.nvvm.f2tf32.rna";

// c + a x b, for the warp's 16 x 8 sums. Operands are 32-bit words: four of a, two of b, and four
// f32 of c.
Values mma(CodeBuilder& b, MmaForm form, mlir::ValueRange a, mlir::ValueRange right,
           mlir::ValueRange c);

// Four matrices of 8 rows of 16 bytes in shared memory. Lane i names row i % 8 of matrix i / 8, and
// gets word i % 4 of row i / 4 of each, or of the transpose of each.
Values load_matrices(CodeBuilder& b, mlir::Value row, bool transposes);

// Starts to copy 16 bytes from global memory to shared memory: zeros, unless `is_real` is null or
// holds.
void copy_async(CodeBuilder& b, mlir::Value to, mlir::Value from, mlir::Value is_real);
// Waits for this thread's copies. Other threads see them after a barrier.
void await_copies(CodeBuilder& b);

mlir::Value fast_exp2(CodeBuilder& b, mlir::Value x);  // To 2 ulp.
mlir::Value to_tf32(CodeBuilder& b, mlir::Value x);    // As a word.

}  // namespace weft::gpu
