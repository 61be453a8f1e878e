#include "weft/backends/cpu/dispatcher.h"

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;

// How many of the merged launch's tasks each of the family's launches is worth.
int64_t weight_of(const Family& family) {
  return family.first.info.bytes / kDispatchedTaskBytes + 1;
}

}  // namespace

int64_t dispatched_tasks(llvm::ArrayRef<Family> families) {
  int64_t tasks = 0;
  for (const Family& family : families) tasks += family.launches * weight_of(family);
  return tasks;
}

void define_dispatcher(CodeBuilder& b, const std::string& name, llvm::ArrayRef<Family> families) {
  const mlir::Type pointer = b.pointer_type(), integer = b.integer_type(64);
  b.define_function(name, {pointer, integer, integer, pointer}, {}, [&](ValueRange given) {
    int64_t first_task = 0, first_slot = 0;
    for (const Family& family : families) {
      const auto within = [&](Value task, int64_t limit) { return b.min(b.max(task, 0), limit); };
      const int64_t weight = weight_of(family), tasks = family.launches * weight;
      const Value begin = within(b.sub(given[1], first_task), tasks),
                  end = within(b.sub(given[2], first_task), tasks);
      b.for_loop(b.div(begin, weight), b.div(b.add(end, weight - 1), weight), {},
                 [&](Value launch, ValueRange) {
                   const auto own = [&](Value task) {
                     const Value part = within(b.sub(task, b.mul(launch, weight)), weight);
                     return b.div(b.mul(part, family.kernel().tasks), weight);
                   };
                   const Value slots = b.advance(
                       given[0], pointer, b.add(b.mul(launch, family.slots_each()), first_slot));
                   const Values arguments = {slots, own(begin), own(end), given[3]};
                   return b.if_else(b.compare(arguments[1], Relation::lt, arguments[2]), {}, [&] {
                     b.call(family.kernel().symbol, arguments);
                     return Values();
                   });
                 });
      first_task += tasks;
      first_slot += family.launches * family.slots_each();
    }
    return Value();
  });
}

}  // namespace weft
