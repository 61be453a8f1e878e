// Horizontal fusion: a run of kernels that do not depend on each other, such as an optimizer's
// update of each tensor, becomes one launch.

#pragma once

#include <limits>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include "weft/runtime/program/program.h"

namespace weft {

// The launches of one kernel within a merged launch. Their slots follow one another.
struct Family {
  Step first;
  int64_t launches;

  const Step::Kernel& kernel() const { return *first.as<Step::Kernel>(); }
  int64_t slots_each() const { return first.slot_count(); }
};

struct HorizontalRules {
  llvm::function_ref<bool(const Step::Kernel&)> may_merge;
  // Gives the merged launch its code and its tasks. `summary` is for its symbol.
  llvm::function_ref<void(Step& merged, const std::string& summary, std::vector<Family>)> define;
  size_t min_launches = 2;
  int64_t min_bytes = 0;
  size_t max_families = std::numeric_limits<size_t>::max();
  int64_t max_slots = std::numeric_limits<int64_t>::max();
};

// `steps` belong to `program`, and their slots follow one another.
void merge_independent_launches(std::vector<Step>& steps, Program& program,
                                const HorizontalRules& rules);

}  // namespace weft
