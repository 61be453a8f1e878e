#include "weft/runtime/calls/registry.h"

#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/fft/fft.h"
#include "weft/runtime/calls/lapack/routines.h"
#include "weft/runtime/calls/messages.h"
#include "weft/runtime/calls/seed.h"
#include "weft/runtime/calls/sort.h"

namespace weft {
namespace {

struct Registry {
  // The built-in calls are named here, since a static library drops whatever nothing names.
  Registry() {
    for (auto& [name, binder] : lapack::binders()) binders[{Platform::host, name}] = binder;
  }

  Mutex mutex;
  std::map<std::pair<Platform, std::string>, Binder> binders = {
      {{Platform::host, Step::Call::kCheck}, bind_check},
      {{Platform::host, Step::Call::kPrint}, bind_print},
      {{Platform::host, kFftCall}, bind_fft},
      {{Platform::host, kSeedCall}, bind_seed},
      {{Platform::host, kSortCall}, bind_sort},
  };
};

// Never destroyed: a static object's destructor may still run a program.
Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

}  // namespace

void share(ThreadPool* pool, int64_t tasks, absl::FunctionRef<void(int64_t, int64_t)> job) {
  if (pool == nullptr || tasks <= 1) return job(0, tasks);
  pool->run(tasks, [&](int64_t begin, int64_t end, int) { job(begin, end); });
}

absl::Status register_call(Platform platform, const std::string& name, Binder binder) {
  const std::lock_guard lock(registry().mutex);
  const bool is_new = registry().binders.try_emplace({platform, name}, std::move(binder)).second;
  return is_new ? absl::OkStatus() : invalid("'", name, "' is taken");
}

absl::StatusOr<const Binder*> find_call(Platform platform, const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().binders.find({platform, name});
  if (found != registry().binders.end()) return &found->second;
  std::vector<std::string> names;
  for (const auto& [key, binder] : registry().binders) names.push_back(key.second);
  return invalid("no plug-in has added the kernel '", name, "' (see --plugin)",
                 suggestion(name, names));
}

absl::StatusOr<Handler> bind_on_host(const Step& step) {
  const Step::Call& call = *step.as<Step::Call>();
  WEFT_ASSIGN_OR_RETURN(const Binder* bind, find_call(Platform::host, call.name));
  if (std::ssize(call.types) != step.slot_count()) {
    return invalid("the call of ", call.name, " is malformed");
  }
  return (*bind)(step, call, nullptr);
}

absl::Status run_on_arrays(const Handler& handler, std::span<const Array> operands,
                           std::span<const Array> results) {
  std::vector<void*> buffers;
  for (const std::span<const Array> arrays : {operands, results}) {
    for (const Array& array : arrays) buffers.push_back(array.data());
  }
  return handler.run({buffers.data()});
}

}  // namespace weft
