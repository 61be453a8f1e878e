#include "weft/core/jit.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "weft/backends/driver/explain.h"
#include "weft/core/internal/entry_names.h"
#include "weft/core/internal/graph.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/profiler/profiler.h"
#include "weft/runtime/program/program_file.h"

namespace weft {
namespace {

struct DefaultOptions {
  Mutex mutex;
  std::optional<Options> options;
};

DefaultOptions& defaults() {
  static auto* instance = new DefaultOptions;
  return *instance;
}

}  // namespace

Options default_options() {
  const std::lock_guard lock(defaults().mutex);
  if (!defaults().options) defaults().options = value_or_throw(options_from_environment());
  return *defaults().options;
}

void set_default_options(const Options& options) {
  {
    const std::lock_guard lock(defaults().mutex);
    defaults().options = options;
  }
  detail::clear_op_programs();
}

void save_program(const std::string& path, const std::vector<CompiledEntry>& entries,
                  const std::map<std::string, std::string>& metadata) {
  StoredFile file{metadata};
  for (const CompiledEntry& entry : entries) {
    if (entry.stored == nullptr) throw Error("save_program: an entry holds nothing");
    file.entries.push_back(*entry.stored);
  }
  throw_if_error(write_program_file(path, file));
}

namespace detail {
namespace {

using Clock = std::chrono::steady_clock;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

// "argument 0" or "argument 0 (blocks.3.w)".
std::string describe_leaf(const std::string& name) {
  const size_t dot = name.find('.');
  if (dot == name.npos) return "argument " + name;
  return absl::StrCat("argument ", name.substr(0, dot), " (", name.substr(dot + 1), ")");
}

std::string describe_leaf(const JitCall& call, size_t leaf) {
  return describe_leaf(call.leaf_names()[leaf]);
}

void check_arguments(const JitCall& call) {
  for (size_t i = 0; i < call.flat.leaves.size(); ++i) {
    const Tensor& leaf = *call.flat.leaves[i];
    if (!leaf.has_value()) {
      fail(describe_leaf(call, i),
           " holds nothing: it was never assigned, or was donated by a move");
    }
    check_not_escaped(leaf);
  }
}

std::vector<Parameter> parameters_of(const JitCall& call) {
  std::vector<Parameter> parameters;
  for (const JitCall::Argument& argument : call.arguments) {
    while (parameters.size() < argument.leaves_end) {
      parameters.push_back(parameter_for(*call.flat.leaves[parameters.size()]));
      parameters.back().donated = argument.moved;
    }
  }
  return parameters;
}

// Everything about a call on which its trace depends.
class CallSignature {
 public:
  explicit CallSignature(const JitCall& call)
      : types_(call.types),
        structure_(call.flat.structure),
        arguments_(call.arguments),
        parameters_(parameters_of(call)) {
    for (const StaticValue& value : call.statics) statics_.push_back(value.copy(value.value));
  }

  const std::vector<Parameter>& parameters() const { return parameters_; }

  bool matches(const JitCall& call) const {
    return same_structure(call) && call.arguments == arguments_ && !changed_static(call) &&
           !changed_leaf(call);
  }

  // For a call that does not match.
  std::string difference(const JitCall& call) const {
    if (call.types != types_) return "the arguments' C++ types changed";
    if (!same_structure(call))
      return "an argument's structure changed (a length, a key or a plain field)";
    if (const auto index = changed_static(call))
      return absl::StrCat("static_arg ", *index, " changed");
    if (const auto index = changed_leaf(call)) {
      const Parameter& before = parameters_[*index];
      const Tensor& now = *call.flat.leaves[*index];
      if (TensorImpl::of(now).sharded_axis != before.sharded_axis)
        return describe_leaf(call, *index) + " changed its sharding";
      return absl::StrCat(describe_leaf(call, *index), " changed from ", before.weak ? "weak " : "",
                          before.type.to_string(), " to ", now.is_weak() ? "weak " : "",
                          type_string(now));
    }
    const auto changed = std::ranges::mismatch(call.arguments, arguments_).in1;
    return absl::StrCat("argument ", changed - call.arguments.begin(),
                        changed->moved ? " is moved, and was not" : " is not moved, and was");
  }

 private:
  bool same_structure(const JitCall& call) const {
    return call.types == types_ && call.flat.structure == structure_;
  }

  std::optional<size_t> changed_static(const JitCall& call) const {
    for (size_t i = 0; i < statics_.size(); ++i) {
      if (!call.statics[i].equals(call.statics[i].value, statics_[i].get())) return i;
    }
    return std::nullopt;
  }

  std::optional<size_t> changed_leaf(const JitCall& call) const {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const TensorImpl& leaf = TensorImpl::of(*call.flat.leaves[i]);
      if (leaf.weak != parameters_[i].weak || leaf.type() != parameters_[i].type ||
          leaf.sharded_axis != parameters_[i].sharded_axis)
        return i;
    }
    return std::nullopt;
  }

  const void* types_;
  std::string structure_;
  std::vector<JitCall::Argument> arguments_;
  std::vector<Parameter> parameters_;
  std::vector<std::shared_ptr<const void>> statics_;
};

// Traces the call, and leaves the structure of its result in `result`.
Graph trace_call(const JitCall& call, std::span<const Parameter> parameters, const Options& options,
                 AnyTree& result) {
  const auto function = [&](const Tensors& traced) {
    result = as_user([&] { return call.invoke(traced); });
    Tensors leaves = checked_leaves(result, "the result");
    result = result.with_leaves(Tensors(leaves.size()));
    return leaves;
  };
  return {parameters, function, options.devices};
}

// A moved tensor's last handle gives up its array, so that the executable finds itself the sole
// owner. The others are read first, since one tensor may be passed both ways.
std::vector<Array> take_arguments(std::span<Tensor* const> leaves,
                                  std::span<const Parameter> parameters) {
  std::vector<Array> arguments(leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!parameters[i].donated) arguments[i] = array_of(*leaves[i]);
  }
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!parameters[i].donated) continue;
    TensorImpl* impl = TensorImpl::exclusive(*leaves[i]);
    arguments[i] = impl ? std::exchange(impl->array, {}) : array_of(*leaves[i]);
    if (arguments[i].has_value()) continue;
    // It may have been moved in twice.
    const size_t first = std::ranges::find(leaves, leaves[i]) - leaves.begin();
    if (first < i) arguments[i] = arguments[first];
  }
  return arguments;
}

Tensors run_donating(const CompiledGraph& program, const JitCall& call,
                     std::span<const Parameter> parameters) {
  const std::vector<Tensor*>& leaves = call.flat.leaves;
  std::vector<Array> arguments = take_arguments(leaves, parameters);
  absl::StatusOr<std::vector<Array>> results = program.run(arguments);
  // Memory runs out, and checks fail, before an argument is overwritten. After a failure of a
  // device, another rank or a plug-in's kernel, those that the program overwrites are gone.
  const bool untouched =
      absl::IsResourceExhausted(results.status()) || absl::IsFailedPrecondition(results.status());
  const Signature& signature = program.executable->signature();
  Tensors spare;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!parameters[i].donated) continue;
    if (results.ok() || (!untouched && signature.arguments[i].overwritten)) {
      spare.push_back(std::move(*leaves[i]));
    } else if (TensorImpl* impl = TensorImpl::exclusive(*leaves[i])) {
      impl->array = std::move(arguments[i]);
    }
  }
  fail_if_error(results.status());
  return program.wrap_results(*std::move(results), std::move(spare));
}

}  // namespace

class JitCache::Impl {
 public:
  struct Entry {
    CallSignature signature;
    AnyTree result;  // Its leaves hold nothing.
    CompiledGraph program;
  };

  Impl(std::optional<Options> options, SourceLocation where)
      : where_(where), options_(std::move(options)) {}

  SourceLocation where() const { return where_; }
  Options options() const { return options_ ? *options_ : default_options(); }

  std::shared_ptr<const Entry> entry_for(const JitCall& call) {
    check_arguments(call);
    {
      const std::lock_guard lock(mutex_);
      const auto found = std::ranges::find_if(
          entries_, [&](const auto& entry) { return entry->signature.matches(call); });
      if (found != entries_.end()) {
        std::rotate(entries_.begin(), found, found + 1);
        return entries_.front();
      }
    }
    return add_entry(call);
  }

  JitReport report() const {
    const std::lock_guard lock(mutex_);
    JitReport report = report_;
    if (!entries_.empty()) report.program = entries_.front()->program.executable->stats();
    return report;
  }

 private:
  using Entries = std::vector<std::shared_ptr<const Entry>>;

  // A program keeps its code, its captured tensors and the arena of its last call. Two shapes often
  // take turns, as a full batch and the last one do, however large they are.
  static constexpr size_t kMinEntries = 2, kMaxEntries = 256;
  static constexpr int64_t kShareOfMemory = 4;

  // Runs unlocked: it calls the user's function, and other threads may have hits meanwhile.
  std::shared_ptr<const Entry> add_entry(const JitCall& call) {
    auto entry = std::make_shared<Entry>(Entry{CallSignature(call)});
    const Options options = this->options();
    profiler::start_if_asked(options);
    const profiler::Span tracing(Activity::tracing);
    const Clock::time_point start = Clock::now();
    Graph graph = trace_call(call, entry->signature.parameters(), options, entry->result);
    const Clock::time_point traced = Clock::now();
    entry->program = std::move(graph).compile(options);

    Entries dropped;  // Freed after the lock, since a GPU's program first waits for its work.
    const std::lock_guard lock(mutex_);
    report_.traces += 1;
    report_.compilations += entry->program.was_cached ? 0 : 1;
    report_.trace_seconds += seconds(traced - start);
    report_.compile_seconds += seconds(Clock::now() - traced);
    if (!entries_.empty()) {
      const CallSignature& last = entries_.front()->signature;
      std::vector<std::string>& reasons = report_.retrace_reasons;
      if (reasons.size() == kMaxEntries) reasons.erase(reasons.begin());
      reasons.push_back(last.matches(call) ? "another thread made the same first call"
                                           : last.difference(call));
    }
    profiler::note_trace(
        absl::StrCat("jit at ", where_.file_name(), ":", where_.line(), ": ",
                     entries_.empty() ? "its first call" : report_.retrace_reasons.back(),
                     entry->program.was_cached ? "; found in a cache" : "; compiled"));
    entries_.insert(entries_.begin(), entry);
    dropped = take_least_recently_used();
    return entry;
  }

  Entries take_least_recently_used() {
    int64_t temp_bytes = 0;
    size_t kept = 0;
    for (; kept < std::min(entries_.size(), kMaxEntries); ++kept) {
      temp_bytes += entries_[kept]->program.executable->stats().temp_bytes;
      if (kept >= kMinEntries && temp_bytes > memory_limit() / kShareOfMemory) break;
    }
    Entries rest(entries_.begin() + kept, entries_.end());
    entries_.resize(kept);
    return rest;
  }

  const SourceLocation where_;
  const std::optional<Options> options_;
  mutable Mutex mutex_;
  Entries entries_;  // The last used is first.
  JitReport report_;
};

JitCache::JitCache(std::optional<Options> options, SourceLocation where)
    : impl_(std::make_shared<Impl>(std::move(options), where)) {}

AnyTree JitCache::call(const JitCall& call) const {
  const CallSite site("jit", impl_->where());
  if (is_tracing()) {
    check_arguments(call);
    Tensors leaves;
    for (const Tensor* leaf : call.flat.leaves) leaves.push_back(*leaf);
    return as_user([&] { return call.invoke(std::move(leaves)); });
  }
  const profiler::Span dispatch(Activity::dispatch);
  const std::shared_ptr<const Impl::Entry> entry = impl_->entry_for(call);
  return entry->result.with_leaves(
      run_donating(entry->program, call, entry->signature.parameters()));
}

void JitCache::compile(const JitCall& call) const {
  const CallSite site("jit", impl_->where());
  impl_->entry_for(call);
}

std::string JitCache::stablehlo(const JitCall& call) const {
  const CallSite site("jit", impl_->where());
  check_arguments(call);
  AnyTree result;
  return trace_call(call, parameters_of(call), impl_->options(), result).to_stablehlo();
}

CompiledEntry JitCache::entry(const JitCall& call, const EntryNames& names) const {
  const CallSite site("jit", impl_->where());
  check_arguments(call);
  auto arguments = name_arguments(call.leaf_names(), names.arguments, call.arguments.size());
  AnyTree result;
  Graph graph = trace_call(call, parameters_of(call), impl_->options(), result);
  auto results = name_results(result.flatten(/*with_names=*/true).names, names.results);
  auto entry = std::make_shared<StoredEntry>(std::move(graph).to_entry(impl_->options()));
  entry->name = names.name;
  entry->arguments = std::move(arguments);
  entry->results = std::move(results);
  return {std::move(entry)};
}

Explanation JitCache::explain(const JitCall& call) const {
  const CallSite site("jit", impl_->where());
  if (is_tracing()) fail("explain runs its function, so it cannot be called within a trace");
  check_arguments(call);
  const JitReport history = report();
  ExplainRequest request{.name = "The function",
                         .file = impl_->where().file_name(),
                         .line = static_cast<int>(impl_->where().line()),
                         .traces = history.traces};
  if (!history.retrace_reasons.empty()) request.retrace_reason = history.retrace_reasons.back();

  const Clock::time_point start = Clock::now();
  AnyTree result;
  const StoredGraph graph =
      trace_call(call, parameters_of(call), impl_->options(), result).to_compiled_form();
  request.trace_milliseconds = 1e3 * seconds(Clock::now() - start);

  std::vector<Array> arguments;
  for (const std::string& name : call.leaf_names()) {
    request.argument_names.push_back(describe_leaf(name));
    arguments.push_back(array_of(*call.flat.leaves[arguments.size()]));
  }
  for (const Tensor& captured : graph.closure.captured) {
    request.argument_names.push_back("a captured " + type_string(captured));
    arguments.push_back(array_of(captured));
  }
  absl::StatusOr<Explanation> explanation =
      explain_program(graph.text, arguments, impl_->options(), request);
  fail_if_error(explanation.status());
  return *std::move(explanation);
}

JitReport JitCache::report() const { return impl_->report(); }

}  // namespace detail
}  // namespace weft
