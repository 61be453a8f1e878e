#include "weft/runtime/calls/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <list>
#include <map>
#include <mutex>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_split.h"

#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

struct Registry {
  RecursiveMutex mutex;  // A plug-in adds its kernels while it is being loaded.
  std::map<void*, absl::Status> libraries;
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

Handler plugin_handler(std::string label, plugin::Function function, std::vector<ArrayType> types,
                       size_t inputs) {
  return {[=](const Handler::Frame& frame) {
    absl::InlinedVector<plugin::Inputs::value_type, 8> in;
    absl::InlinedVector<plugin::Outputs::value_type, 8> out;
    const std::span<void* const> outputs(frame.buffers + inputs, types.size() - inputs);
    std::list<std::string> copies;  // Of the inputs that a program aliases with outputs.
    for (size_t i = 0; i < inputs; ++i) {
      const char* data = static_cast<const char*>(frame.buffers[i]);
      if (std::ranges::count(outputs, data) > 0)
        data = copies.emplace_back(data, types[i].byte_size()).data();
      in.push_back({data, types[i].dtype, types[i].shape});
    }
    for (size_t i = inputs; i < types.size(); ++i) {
      out.push_back({frame.buffers[i], types[i].dtype, types[i].shape});
    }
    return guarded(label, [&] { function(in, out); });
  }};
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
    if (find_call(Platform::host, key).ok()) throw Error("add_kernel: '" + key + "' is taken");
  }
  for (auto& [key, function] : added) {
    // Programs share the one function, and so whatever state it keeps.
    auto bind = [kernel = std::move(function)](const Step& step, const Step::Call& call,
                                               Device*) -> absl::StatusOr<Handler> {
      if (!call.attributes.empty()) {
        return invalid("the call of ", call.name,
                       " has attributes, which a kernel does not get; pass them as operands");
      }
      return plugin_handler("the kernel " + call.name, std::cref(kernel), call.types,
                            step.read_slots);
    };
    throw_if_error(register_call(Platform::host, key, std::move(bind)));
  }
}

}  // namespace weft
