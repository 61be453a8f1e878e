#include "weft/backends/emit/tiles.h"

#include <numeric>

namespace weft {

using mlir::Operation;
using mlir::Value;

int64_t independent_tasks(int64_t tiles, llvm::ArrayRef<Stage> stages) {
  return independent_tasks(
      tiles, llvm::map_to_vector(stages, [](const Stage& stage) { return stage.groups; }));
}

int64_t contiguous_run(const Stage& stage) {
  int64_t run = 0;
  for (Operation* root : stage.roots)
    run = std::gcd(run, contiguous_run(root, is_inlined_in_fusion));
  return run;
}

ScratchPlanner::ScratchPlanner(ir::FusionOp fusion, llvm::ArrayRef<Stage> stages, int64_t alignment)
    : stages_(stages), alignment_(alignment) {
  for (auto [number, stage] : llvm::enumerate(stages)) {
    for (Operation* root : stage.roots) {
      for_each_leaf(root, is_inlined_in_fusion, [&](Value leaf, Access) {
        if (leaf.getDefiningOp() && !llvm::is_contained(stage.roots, leaf.getDefiningOp()))
          last_readers_[leaf] = number;
      });
    }
  }
  for (Value result : ir::returned_by(fusion.getBody())) last_readers_.erase(result);
}

ScratchLayout ScratchPlanner::lay_out(int64_t tiles) const {
  struct Slot {
    int64_t offset, bytes;
    size_t last_reader;
  };
  llvm::SmallVector<Slot> slots;
  ScratchLayout layout;
  for (auto [number, stage] : llvm::enumerate(stages_)) {
    for (Operation* root : stage.roots) {
      for (Value value : root->getResults()) {
        if (!last_readers_.contains(value)) continue;
        const int64_t bytes = llvm::alignTo(byte_size(value) / tiles, alignment_);
        Slot* slot = llvm::find_if(
            slots, [&](Slot s) { return s.bytes == bytes && s.last_reader < number; });
        if (slot == slots.end()) {
          slot =
              &slots.emplace_back(Slot{std::exchange(layout.bytes, layout.bytes + bytes), bytes});
        }
        slot->last_reader = last_readers_.at(value);
        layout.offsets[value] = slot->offset;
      }
    }
  }
  return layout;
}

}  // namespace weft
