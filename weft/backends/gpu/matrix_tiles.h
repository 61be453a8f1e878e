// What attention and convolutions share: a block brings tiles of matrices into shared memory, and
// each of its warps multiplies 16 rows of them.
//
// A warp's sums lie as mma.sync leaves them. Of every 8 columns, lane i has the two from
// 2 (i % 4), in row i / 4 and then in the row 8 below.

#pragma once

#include <functional>

#include "weft/backends/emit/stage_emitter.h"
#include "weft/backends/gpu/kernel_plan.h"
#include "weft/backends/gpu/team.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {

inline constexpr int64_t kWarpRows = 16;

// A batch of matrices, perhaps read as their transposes.
struct Matrices {
  int64_t rows() const { return shape_of(tensor)[ir::rank_of(tensor) - 2 + is_transposed]; }
  int64_t columns() const { return shape_of(tensor)[ir::rank_of(tensor) - 1 - is_transposed]; }

  mlir::Value tensor;
  bool is_transposed = false;
};

// How tiles are stored and multiplied.
struct TileFormat {
  // Tensor cores take 16-bit floats that have been widened, and f32 if `is_rounded` to tf32.
  static TileFormat of(mlir::ValueRange operands, bool is_rounded);
  static TileFormat tf32() { return {f32, MmaForm::tf32}; }

  // Zeros fill a row to a whole number of steps. The gap after it spreads a column over all banks.
  int64_t padded(int64_t columns) const { return llvm::alignTo(columns, kWarpRows); }
  int64_t pitch(int64_t columns) const {
    return padded(columns) * size_of(dtype) + kBufferAlignment;
  }
  std::string name() const;

  DType dtype;
  std::optional<MmaForm> form;  // Without one, threads multiply.
};

struct SharedTile {
  mlir::Value pointer;
  int64_t rows, columns;
};

struct BlockContext : StageContext {
  const Thread& thread;
  const Team& team;
  IndexExpr block;
  mlir::Value shared_memory, workspace;
};

// One launch of a fusion that takes several, or that is not made of stages.
struct TiledKernel {
  std::string name;
  Launch launch;
  TileFormat format;
  int64_t matmul_flops, other_operations, bytes;
  std::function<void(const BlockContext&)> emit;
};

struct TiledPlan {
  std::vector<TiledKernel> kernels;
  int64_t workspace_bytes = 0;  // Through which they pass values.
};

class TileEmitter {
 public:
  using Value = mlir::Value;
  using ValueRange = mlir::ValueRange;
  // Both take the number of a tile, and which of two buffers it is in.
  using Fetch = llvm::function_ref<void(Value tile, Value buffer)>;
  using Body = llvm::function_ref<Values(Value tile, Value buffer, ValueRange carries)>;

  TileEmitter(const BlockContext& k, TileFormat format);

  Value number(Arg x) const { return b_.constant(b_.integer_type(32), x); }
  SharedTile tile_at(Arg offset, int64_t rows, int64_t columns) const;

  // Of this thread's sum `i`, within the block.
  IndexExpr row_of(int64_t i) const { return warp_ * kWarpRows + group_ + i / 2 % 2 * 8; }
  IndexExpr column_of(int64_t i) const { return in_group_ * 2 + (i / 4 * 8 + i % 2); }
  Values zeros(int64_t columns, DType dtype) const;

  // x, or else the last below `count`, as a new variable. If it may not be below, `is_real` says.
  IndexExpr kept_below(const IndexExpr& x, int64_t count, Value* is_real = nullptr) const;

  // Starts to fill the tile from this corner of a matrix, and with zeros beyond its edges. `left`
  // is a multiple of 16.
  void fetch(const SharedTile& tile, Matrices x, const IndexExpr& matrix, const IndexExpr& top,
             const IndexExpr& left) const;

  // Takes the tiles from `begin` to `end`, each while the next one arrives. `skip` gives the first
  // that is wanted, from a given one on. Earlier fetches have arrived by the first.
  Values for_tiles(Value begin, Value end, ValueRange inits, Fetch fetch, Body body,
                   llvm::function_ref<Value(Value)> skip = nullptr) const;

  // sums + this warp's rows of `left` x the transpose of `right`.
  Values multiply(const SharedTile& left, const SharedTile& right, Values sums) const;

  // sums + factors x right, on tensor cores. The factors are f32, and lie as sums do. Unless they
  // may be rounded to the format, each is taken as the sum of two numbers in it.
  Values multiply(ValueRange factors, bool may_round, const SharedTile& right, Values sums) const;

 private:
  Value address(const SharedTile& tile, const IndexExpr& row, const IndexExpr& column) const;
  Index index_in(Matrices x, const IndexExpr& matrix, const IndexExpr& row,
                 const IndexExpr& column) const;
  // Whether the rows lie in memory as aligned runs of this length.
  bool has_runs(Matrices x, int64_t run) const;
  Values multiply_by_threads(const SharedTile& left, const SharedTile& right, Values sums) const;
  Values as_left_operand(ValueRange factors) const;
  void add_product(ValueRange left, ValueRange right, Values& sums, int64_t column) const;

  const BlockContext& k_;
  CodeBuilder& b_;
  IndexSpace& space_;
  const TileFormat format_;
  const int64_t chunk_;  // The elements in 16 bytes.
  const IndexExpr warp_, lane_, group_, in_group_;
};

}  // namespace weft::gpu
