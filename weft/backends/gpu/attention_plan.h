// How attention on tensor cores is cut into blocks and tiles. attention.cc has the method.

#pragma once

#include "weft/backends/gpu/matrix_tiles.h"
#include "weft/passes/analysis/attention.h"

namespace weft::gpu {

// Whether `op` is attention that the kernels take. Any other is expanded.
bool suits_tensor_cores(mlir::Operation* op);

struct AttentionPlan {
  // The workspace has these for each query of a backward pass: its maximum, its inverse total, its
  // mean cotangent, and the tile of keys at which its block ended. The flags of the scan follow.
  static constexpr int64_t kStatistics = 4;

  struct Product {
    mlir::Value result, factor;
    size_t other;    // Among the matrices that pass.
    bool may_round;  // The program rounds the factor to the format.
  };

  // What one kernel keeps in shared memory, and what passes through it in two buffers.
  struct Side {
    bool keeps_keys;
    llvm::SmallVector<Matrices> kept, passing;
    // What each kept matrix meets: for the scores, and for the cotangents of the weights.
    llvm::SmallVector<size_t> partners;
    llvm::SmallVector<Product> products;
  };

  AttentionPlan(mlir::Operation* op, const Options& options);

  int64_t blocks_per_matrix(const Side& side) const {
    return llvm::divideCeil(side.kept[0].rows(), kept_rows);
  }
  int64_t tile_count(const Side& side) const {
    return llvm::divideCeil(side.passing[0].rows(), passing_rows);
  }
  int64_t kept_offset(const Side& side, size_t i) const;
  int64_t passing_offset(const Side& side, size_t i, int buffer) const;
  int64_t first_flag() const { return body.gradient ? body.batch * body.queries * kStatistics : 0; }
  int64_t workspace_bytes() const { return 4 * (first_flag() + skips * body.batch * parts); }

  // All but their code.
  TiledKernel kernel(const Side& side) const;
  TiledKernel scan_kernel() const;

  mlir::Operation* op;
  AttentionBody body;
  TileFormat format;
  Side of_queries, of_keys;
  int64_t kept_rows = 64, passing_rows = 64;

  // To leave tiles out, it first scans what the weights meet, in this many parts of each matrix.
  bool skips;
  llvm::SmallVector<Matrices> scanned;
  int64_t parts;
};

}  // namespace weft::gpu
