// jit: traces a function once for each signature, and runs the compiled program from then on.

#pragma once

#include <functional>

#include "weft/core/tree.h"
#include "weft/runtime/explanation.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program_stats.h"

namespace weft {

// What ops outside jit, and jit functions without options of their own, are compiled with. It
// starts as the defaults changed by WEFT_FLAGS.
Options default_options();
void set_default_options(const Options& options);

// An argument that reaches the function as it is, and retraces it when it changes. T needs ==.
template <typename T>
struct StaticArg {
  T value;
};
template <typename T>
StaticArg<T> static_arg(T value) {
  return {std::move(value)};
}
inline StaticArg<std::string> static_arg(const char* value) { return {value}; }

struct JitReport {
  int64_t traces = 0;
  int64_t compilations = 0;  // Fewer than traces if a graph had been compiled before.
  double trace_seconds = 0;
  double compile_seconds = 0;
  std::vector<std::string> retrace_reasons;  // Of the latest traces after the first.
  ProgramStats program;                      // Of the signature that was used last.
};

// What an entry point of a .weft file, and its tensors, are called.
struct EntryNames {
  std::string name = "main";
  // One for each argument of the function. A leaf is then called "params.blocks.3.w". Without
  // them it is "blocks.3.w", as save() calls it, or argN if that is empty or not unique.
  std::vector<std::string> arguments = {};
  // One for the whole result, or one for each element of a tuple. Without them: result0, ...
  std::vector<std::string> results = {};
};

struct StoredEntry;

// A jit function's program for one signature, ready to be saved.
struct CompiledEntry {
  std::shared_ptr<const StoredEntry> stored;
};

// Writes a .weft file atomically. CompiledProgram runs it.
void save_program(const std::string& path, const std::vector<CompiledEntry>& entries,
                  const std::map<std::string, std::string>& metadata = {});

namespace detail {

template <typename T>
inline constexpr bool kIsStaticArg = false;
template <typename T>
inline constexpr bool kIsStaticArg<StaticArg<T>> = true;

// A StaticArg whose type is hidden.
struct StaticValue {
  const void* value;
  bool (*equals)(const void*, const void*);
  std::shared_ptr<const void> (*copy)(const void*);
};

// One call's arguments, without their C++ types.
struct JitCall {
  // `Argument` is deduced as for a forwarding reference, so a plain type means a moved tree.
  template <typename Argument>
  void add(const std::remove_reference_t<Argument>& argument) {
    using T = std::remove_cvref_t<Argument>;
    if constexpr (kIsStaticArg<T>) {
      statics.push_back({&argument,
                         [](const void* a, const void* b) -> bool {
                           return static_cast<const T*>(a)->value ==
                                  static_cast<const T*>(b)->value;
                         },
                         [](const void* a) -> std::shared_ptr<const void> {
                           return std::make_shared<T>(*static_cast<const T*>(a));
                         }});
    } else {
      flat.add(argument);
    }
    arguments.push_back({flat.leaves.size(), std::is_same_v<Argument, T>});
  }

  struct Argument {
    size_t leaves_end;
    bool moved;
    bool operator==(const Argument&) const = default;
  };

  FlatTree flat;
  std::vector<Argument> arguments;
  std::vector<StaticValue> statics;
  const void* types = nullptr;  // One address for each list of C++ argument types.
  std::function<std::vector<std::string>()> leaf_names;
  std::function<AnyTree(std::vector<Tensor>)> invoke;  // With other leaves in the arguments' place.
};

class JitCache {
 public:
  JitCache(std::optional<Options> options, SourceLocation where);

  AnyTree call(const JitCall& call) const;
  void compile(const JitCall& call) const;
  std::string stablehlo(const JitCall& call) const;
  CompiledEntry entry(const JitCall& call, const EntryNames& names) const;
  Explanation explain(const JitCall& call) const;
  JitReport report() const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

// A number becomes a weak scalar; anything else is forwarded.
template <typename T>
decltype(auto) as_argument(T&& argument) {
  if constexpr (Arithmetic<T>) {
    return Tensor(argument);
  } else {
    return std::forward<T>(argument);
  }
}

// The part of an argument that is traced, and what the function receives for it.
template <typename T>
auto traced_part(const T& argument) {
  if constexpr (kIsStaticArg<T>) {
    return None();
  } else {
    return argument;
  }
}
template <typename T, typename Traced>
decltype(auto) parameter(const T& argument, Traced& traced) {
  if constexpr (kIsStaticArg<T>) {
    return (argument.value);
  } else {
    return std::move(traced);
  }
}
template <typename T>
using ParameterOf =
    decltype(parameter(std::declval<const TreeOf<T>&>(), std::declval<TreeOf<T>&>()));

template <typename...>
inline constexpr char kTypeList = 0;

}  // namespace detail

// Arguments are trees, numbers (which arrive as weak scalar tensors) or static_args; the result is
// a tree. A moved argument is donated, so that its memory can hold a result, and is left empty; a
// failed check leaves it as it was. Tensors that the function captures are read when it is traced.
// It keeps the programs that were used last. Copies share them, and several threads may call at
// once.
template <typename F>
class [[nodiscard]] Jit {
 public:
  Jit(F function, std::optional<Options> options, SourceLocation where)
      : function_(std::move(function)), cache_(std::move(options), where) {}

  template <typename... Args>
  [[nodiscard]] auto operator()(Args&&... args) const {
    if constexpr (takes<Args...>()) {
      return dispatch(&detail::JitCache::call, std::forward<Args>(args)...)
          .template take<detail::CallResult<F, detail::ParameterOf<Args>...>>();
    }
  }

  // A function that returns None is called for its prints and checks.
  template <typename... Args>
    requires std::same_as<detail::CallResult<F, detail::ParameterOf<Args>...>, None>
  None operator()(Args&&... args) const {
    return dispatch(&detail::JitCache::call, std::forward<Args>(args)...).template take<None>();
  }

  // Compiles for a call with these arguments. Nothing runs, and nothing is donated.
  template <typename... Args>
  void compile(Args&&... args) const {
    if constexpr (takes<Args...>()) {
      dispatch(&detail::JitCache::compile, std::forward<Args>(args)...);
    }
  }

  // StableHLO text whose @main maps the arguments' leaves to the result's.
  template <typename... Args>
  std::string stablehlo(Args&&... args) const {
    if constexpr (takes<Args...>()) {
      return dispatch(&detail::JitCache::stablehlo, std::forward<Args>(args)...);
    } else {
      return {};
    }
  }

  // Compiles for a call with these arguments, on Options::target, for save_program. Captured
  // tensors go into the file. Nothing runs, and nothing is donated.
  template <typename... Args>
  CompiledEntry entry(const EntryNames& names, Args&&... args) const {
    if constexpr (takes<Args...>()) {
      return dispatch([&](auto& cache, auto& call) { return cache.entry(call, names); },
                      std::forward<Args>(args)...);
    } else {
      return {};
    }
  }

  // Writes a .weft file with this one entry point.
  template <typename... Args>
  void save(const std::string& path, Args&&... args) const {
    save_program(path, {entry({}, std::forward<Args>(args)...)});
  }

  // Times a call with these arguments, and says which lines take that time, and why. The function
  // runs many times. A moved argument counts as donated, but is left as it is.
  template <typename... Args>
  Explanation explain(Args&&... args) const {
    if constexpr (takes<Args...>()) {
      return dispatch(&detail::JitCache::explain, std::forward<Args>(args)...);
    } else {
      return {};
    }
  }

  JitReport report() const { return cache_.report(); }

 private:
  template <typename... Args>
  static constexpr bool takes() {
    constexpr bool kSuits = detail::Takes<F, detail::ParameterOf<Args>...>;
    static_assert(kSuits,
                  "jit: the function must take these arguments, by value or const reference, and "
                  "return a tree or None(). A number arrives as a Tensor: declare the parameter "
                  "so, or pass static_arg(number)");
    return kSuits;
  }

  template <typename Action, typename... Args>
  auto dispatch(Action action, Args&&... args) const {
    return dispatch_trees(action, detail::as_argument(std::forward<Args>(args))...);
  }

  template <typename Action, typename... Args>
  auto dispatch_trees(Action action, Args&&... args) const {
    detail::JitCall call;
    (call.add<Args>(args), ...);
    call.types = &detail::kTypeList<std::remove_cvref_t<Args>...>;
    auto trees = [&] { return std::make_tuple(detail::traced_part(args)...); };
    auto names = [&] { return leaf_names(trees()); };
    auto invoke = [&](std::vector<Tensor> leaves) {
      return std::apply(
          [&](auto&&... traced) {
            return detail::AnyTree::of(function_(detail::parameter(args, traced)...));
          },
          with_leaves(trees(), std::move(leaves)));
    };
    call.leaf_names = std::ref(names);
    call.invoke = std::ref(invoke);
    return std::invoke(action, cache_, call);
  }

  F function_;
  detail::JitCache cache_;
};

template <typename F>
Jit<F> jit(F function, std::optional<Options> options = {},
           SourceLocation where = SourceLocation::current()) {
  return {std::move(function), std::move(options), where};
}

}  // namespace weft
