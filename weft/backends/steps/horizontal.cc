#include "weft/backends/steps/horizontal.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "llvm/ADT/STLExtras.h"

namespace weft {
namespace {

// Parts of memory. Buffers of the arena are compared by address, since they take turns in it.
class Footprint {
 public:
  bool overlaps(const Buffer& buffer) const {
    const auto after = ends_.lower_bound({buffer.space, end_of(buffer)});
    if (after == ends_.begin()) return false;
    const auto& [start, end] = *std::prev(after);
    return start.first == buffer.space && end > buffer.position;
  }

  void add(const Buffer& buffer) {
    int64_t begin = buffer.position, end = end_of(buffer);
    while (overlaps(buffer)) {
      const auto other = std::prev(ends_.lower_bound({buffer.space, end_of(buffer)}));
      begin = std::min(begin, other->first.second);
      end = std::max(end, other->second);
      ends_.erase(other);
    }
    ends_[{buffer.space, begin}] = end;
  }

 private:
  static int64_t end_of(const Buffer& buffer) {
    return buffer.position +
           (buffer.space == Buffer::Space::arena ? std::max<int64_t>(buffer.bytes, 1) : 1);
  }

  std::map<std::pair<Buffer::Space, int64_t>, int64_t> ends_;  // Disjoint.
};

llvm::ArrayRef<Step> independent_prefix(llvm::ArrayRef<Step> steps, const Program& program,
                                        const HorizontalRules& rules) {
  Footprint touched, written;
  std::set<std::string_view> symbols;
  int64_t slots = 0;
  return steps.take_while([&](const Step& step) {
    const auto* kernel = step.as<Step::Kernel>();
    if (kernel == nullptr || !rules.may_merge(*kernel)) return false;
    symbols.insert(kernel->symbol);
    slots += step.slot_count();
    if (symbols.size() > rules.max_families || slots > rules.max_slots) return false;
    const auto buffer = [&](int slot) {
      return program.buffers[program.slots[step.first_slot + slot]];
    };
    for (int slot = 0; slot < step.slot_count(); ++slot) {
      if ((slot < step.read_slots ? written : touched).overlaps(buffer(slot))) return false;
    }
    for (int slot = 0; slot < step.slot_count(); ++slot) {
      touched.add(buffer(slot));
      if (slot >= step.read_slots) written.add(buffer(slot));
    }
    return true;
  });
}

Step merge(llvm::ArrayRef<Step> steps, Program& program, const HorizontalRules& rules) {
  std::map<std::string, llvm::SmallVector<const Step*>> by_symbol;
  for (const Step& step : steps) by_symbol[step.as<Step::Kernel>()->symbol].push_back(&step);
  Step merged = *llvm::max_element(
      steps, [](const Step& a, const Step& b) { return a.info.bytes < b.info.bytes; });
  merged.first_slot = steps[0].first_slot;
  Step::Kernel& kernel = *merged.as<Step::Kernel>();
  merged.read_slots = kernel.tasks = merged.info.flops = merged.info.bytes = 0;

  std::vector<Family> families;
  std::vector<int> slots;
  for (const auto& [symbol, launches] : by_symbol) {
    families.push_back({*launches[0], std::ssize(launches)});
    for (const Step* step : launches) {
      llvm::append_range(slots,
                         llvm::ArrayRef(program.slots).slice(step->first_slot, step->slot_count()));
      merged.info.flops += step->info.flops;
      merged.info.bytes += step->info.bytes;
    }
  }
  merged.written_slots = slots.size();
  llvm::copy(slots, program.slots.begin() + merged.first_slot);
  program.stats.kernels -= steps.size() - 1;
  rules.define(
      merged,
      absl::StrCat("horizontal", steps.size(), kernel.symbol.substr(kernel.symbol.find('_'))),
      std::move(families));
  merged.info.name = kernel.symbol;
  return merged;
}

}  // namespace

void merge_independent_launches(std::vector<Step>& steps, Program& program,
                                const HorizontalRules& rules) {
  std::vector<Step> kept;
  for (llvm::ArrayRef<Step> rest = steps; !rest.empty();) {
    const llvm::ArrayRef<Step> run = independent_prefix(rest, program, rules);
    int64_t bytes = 0;
    for (const Step& step : run) bytes += step.info.bytes;
    const llvm::ArrayRef<Step> taken = rest.take_front(std::max<size_t>(run.size(), 1));
    if (run.size() >= rules.min_launches && bytes >= rules.min_bytes) {
      kept.push_back(merge(run, program, rules));
    } else {
      llvm::append_range(kept, taken);
    }
    rest = rest.drop_front(taken.size());
  }
  steps = std::move(kept);
}

}  // namespace weft
