#include "weft/runtime/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <mutex>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_split.h"

#include "weft/runtime/flags.h"
#include "weft/runtime/fork.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

struct Registry {
  RecursiveMutex mutex;  // A plug-in adds its kernels while it is being loaded.
  std::map<void*, absl::Status> libraries;
  std::map<std::string, PluginFunction> kernels;
};

// Never destroyed: a static object's destructor may still run a program.
Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

template <typename Action>
absl::Status guarded(const std::string& label, Action action) {
  try {
    action();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return invalid(label, ": ", error.what());
  }
}

absl::Status load_plugin(const std::string& path) {
  // Without a slash, the dynamic linker would search the system's folders for it.
  const std::string file = path.find('/') == path.npos ? "./" + path : path;
  const std::lock_guard lock(registry().mutex);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return invalid("cannot load the plug-in: ", dlerror());
  const auto [entry, is_new] = registry().libraries.try_emplace(library);
  if (!is_new) return entry->second;
  auto* start = reinterpret_cast<decltype(weft_plugin)*>(dlsym(library, "weft_plugin"));
  return entry->second = start != nullptr
                             ? guarded(path, start)
                             : invalid(path, " is no plug-in: it does not define weft_plugin()");
}

}  // namespace

absl::Status load_plugins(const Options& options) {
  for (const absl::string_view path : absl::StrSplit(options.plugin, ',', absl::SkipEmpty())) {
    WEFT_RETURN_IF_ERROR(load_plugin(std::string(path)));
  }
  return absl::OkStatus();
}

absl::Status PluginFunction::call(std::span<const ArrayType> types, void* const* addresses,
                                  size_t inputs) const {
  absl::InlinedVector<plugin::Inputs::value_type, 8> in;
  absl::InlinedVector<plugin::Outputs::value_type, 8> out;
  for (size_t i = 0; i < types.size(); ++i) {
    i < inputs ? in.push_back({addresses[i], types[i].dtype, types[i].shape})
               : out.push_back({addresses[i], types[i].dtype, types[i].shape});
  }
  return guarded(label, [&] { function(in, out); });
}

absl::Status PluginFunction::call(std::span<const Array> inputs,
                                  std::span<const Array> outputs) const {
  std::vector<ArrayType> types;
  std::vector<void*> addresses;
  for (const std::span<const Array> arrays : {inputs, outputs}) {
    for (const Array& array : arrays) {
      types.push_back(array.type());
      addresses.push_back(array.data());
    }
  }
  return call(types, addresses.data(), inputs.size());
}

absl::StatusOr<const PluginFunction*> find_kernel(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().kernels.find(name);
  if (found != registry().kernels.end()) return &found->second;
  std::vector<std::string> names;
  for (const auto& [known, kernel] : registry().kernels) names.push_back(known);
  return invalid("no plug-in has added the kernel '", name, "' (see --plugin)",
                 suggestion(name, names));
}

void plugin::add_kernel(const std::string& name, Function kernel, Function gradient) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  if (name.empty() || std::isdigit(name[0] & 0xFF) || !std::ranges::all_of(name, is_allowed)) {
    throw Error("add_kernel: the name '" + name + "' is not an identifier");
  }
  if (!kernel) throw Error("add_kernel: the function of '" + name + "' is empty");
  std::map<std::string, Function> added = {{name, std::move(kernel)}};
  if (gradient) added[gradient_kernel_of(name)] = std::move(gradient);
  const std::lock_guard lock(registry().mutex);
  for (const auto& [key, function] : added) {
    if (registry().kernels.contains(key)) throw Error("add_kernel: '" + key + "' is taken");
  }
  for (auto& [key, function] : added) {
    registry().kernels[key] = {"the kernel " + key, std::move(function)};
  }
}

}  // namespace weft
