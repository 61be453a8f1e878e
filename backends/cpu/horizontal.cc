#include "weft/backends/cpu/horizontal.h"

#include <map>

#include "absl/strings/str_cat.h"

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;

// Tasks are measured in traffic, which is what such kernels spend their time on.
constexpr int64_t kTaskBytes = 32 << 10;
constexpr int64_t kMinTasks = 8;
constexpr size_t kMinLaunches = 4;

int slot_count(const Step& step) { return step.read_slots + step.written_slots; }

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

llvm::ArrayRef<Step> independent_prefix(llvm::ArrayRef<Step> steps, const Program& program) {
  Footprint touched, written;
  return steps.take_while([&](const Step& step) {
    const auto buffer = [&](int slot) {
      return program.buffers[program.slots[step.first_slot + slot]];
    };
    for (int slot = 0; slot < slot_count(step); ++slot) {
      if ((slot < step.read_slots ? written : touched).overlaps(buffer(slot))) return false;
    }
    for (int slot = 0; slot < slot_count(step); ++slot) {
      touched.add(buffer(slot));
      if (slot >= step.read_slots) written.add(buffer(slot));
    }
    return true;
  });
}

// The launches of one kernel. Each is worth `weight` of the merged launch's tasks.
struct Family {
  std::string symbol;
  int64_t launches, slots_each, own_tasks, weight;
};

void define_dispatcher(CodeBuilder& b, const std::string& name, llvm::ArrayRef<Family> families) {
  const mlir::Type pointer = b.pointer_type(), integer = b.integer_type(64);
  b.define_function(name, {pointer, integer, integer, pointer}, {}, [&](ValueRange given) {
    int64_t first_task = 0, first_slot = 0;
    for (const Family& family : families) {
      const auto within = [&](Value task, int64_t limit) { return b.min(b.max(task, 0), limit); };
      const int64_t tasks = family.launches * family.weight;
      const Value begin = within(b.sub(given[1], first_task), tasks),
                  end = within(b.sub(given[2], first_task), tasks);
      b.for_loop(b.div(begin, family.weight), b.div(b.add(end, family.weight - 1), family.weight),
                 {}, [&](Value launch, ValueRange) {
                   const auto own = [&](Value task) {
                     const Value part =
                         within(b.sub(task, b.mul(launch, family.weight)), family.weight);
                     return b.div(b.mul(part, family.own_tasks), family.weight);
                   };
                   const Value slots = b.advance(
                       given[0], pointer, b.add(b.mul(launch, family.slots_each), first_slot));
                   const Values arguments = {slots, own(begin), own(end), given[3]};
                   return b.if_else(b.compare(arguments[1], Relation::lt, arguments[2]), {},
                                    [&] { return b.call(family.symbol, arguments), Values(); });
                 });
      first_task += tasks;
      first_slot += family.launches * family.slots_each;
    }
    return Value();
  });
}

Step merge(llvm::ArrayRef<Step> steps, ProgramOutline& outline) {
  std::map<std::string, llvm::SmallVector<const Step*>> by_symbol;
  for (const Step& step : steps) by_symbol[step.text].push_back(&step);
  Step merged = *llvm::max_element(
      steps, [](const Step& a, const Step& b) { return a.info.bytes < b.info.bytes; });
  merged.info.name = merged.text =
      absl::StrCat("k", outline.functions.size(), "_horizontal", steps.size(),
                   merged.text.substr(merged.text.find('_')));
  merged.first_slot = steps[0].first_slot;
  merged.read_slots = merged.tasks = merged.info.flops = merged.info.bytes = 0;

  std::vector<Family> families;
  std::vector<int> slots;
  for (const auto& [symbol, launches] : by_symbol) {
    const Step& first = *launches[0];
    families.push_back({symbol, std::ssize(launches), slot_count(first), first.tasks,
                        first.info.bytes / kTaskBytes + 1});
    for (const Step* step : launches) {
      llvm::append_range(
          slots, llvm::ArrayRef(outline.program.slots).slice(step->first_slot, slot_count(*step)));
      merged.tasks += families.back().weight;
      merged.info.flops += step->info.flops;
      merged.info.bytes += step->info.bytes;
    }
  }
  merged.written_slots = slots.size();
  llvm::copy(slots, outline.program.slots.begin() + merged.first_slot);
  outline.program.stats.kernels -= steps.size() - 1;
  outline.functions.push_back(
      {8 * std::ssize(families),
       [name = merged.text, families](CodeBuilder& b) { define_dispatcher(b, name, families); }});
  return merged;
}

}  // namespace

void merge_independent_launches(std::vector<Step>& steps,
                                llvm::function_ref<bool(const Step&)> may_merge,
                                ProgramOutline& outline) {
  std::vector<Step> kept;
  for (llvm::ArrayRef<Step> rest = steps, candidates; !rest.empty();) {
    candidates = candidates.end() > rest.begin() ? llvm::ArrayRef(rest.begin(), candidates.end())
                                                 : rest.take_while(may_merge);
    const llvm::ArrayRef<Step> run = independent_prefix(candidates, outline.program);
    int64_t bytes = 0;
    for (const Step& step : run) bytes += step.info.bytes;
    const llvm::ArrayRef<Step> taken = rest.take_front(std::max<size_t>(run.size(), 1));
    if (run.size() >= kMinLaunches && bytes >= kMinTasks * kTaskBytes) {
      kept.push_back(merge(run, outline));
    } else {
      llvm::append_range(kept, taken);
    }
    rest = rest.drop_front(taken.size());
  }
  steps = std::move(kept);
}

}  // namespace weft
