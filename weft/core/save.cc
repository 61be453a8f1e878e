#include "weft/core/save.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

#include "weft/core/internal/op.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/safetensors.h"

namespace weft {
namespace {

using detail::fail;
using detail::PlainValues;
using detail::Tokens;

// A file with plain values has the first of these in its metadata, and the second before each
// value's name. A value is its tokens, with C's escapes, and commas between them.
constexpr char kVersionKey[] = "weft.values", kValuePrefix[] = "weft.values.";
constexpr char kVersion[] = "1";

bool is_reserved(const std::string& key) {
  return key == kVersionKey || key.starts_with(kValuePrefix);
}

Metadata users_part(Metadata metadata) {
  std::erase_if(metadata, [](const auto& entry) { return is_reserved(entry.first); });
  return metadata;
}

std::string to_text(const Tokens& tokens) {
  return absl::StrJoin(tokens, ",", [](std::string* text, const std::string& token) {
    *text += absl::StrReplaceAll(absl::CEscape(token), {{",", "\\054"}});
  });
}

std::optional<Tokens> from_text(const std::string& text) {
  Tokens tokens;
  for (const absl::string_view piece : absl::StrSplit(text, ',')) {
    if (!absl::CUnescape(piece, &tokens.emplace_back())) return std::nullopt;
  }
  return tokens;
}

Metadata with_values(Metadata metadata, const PlainValues& plain) {
  for (const auto& [key, text] : metadata) {
    if (is_reserved(key))
      fail("the metadata's key '", key, "' is reserved for the tree's own values");
  }
  for (const PlainValues::Value& value : plain.values) {
    metadata[kVersionKey] = kVersion;
    if (!metadata.emplace(kValuePrefix + value.name, to_text(value.tokens)).second) {
      fail("two values have the name '", value.name, "'");
    }
  }
  return metadata;
}

// What gives each of the tree's plain values the file's.
std::vector<std::function<void()>> read_values(const std::string& path, Metadata metadata,
                                               const PlainValues& plain) {
  const auto version = metadata.extract(kVersionKey);
  if (!version) return {};
  if (version.mapped() != kVersion) {
    fail(path, ": its numbers and strings have the format ", version.mapped(),
         ", and this weft reads ", kVersion);
  }
  std::vector<std::function<void()>> assignments;
  for (const PlainValues::Value& value : plain.values) {
    const auto found = metadata.extract(kValuePrefix + value.name);
    if (!found) fail(path, ": the value '", value.name, "' is missing");
    const std::optional<Tokens> tokens = from_text(found.mapped());
    if (!tokens || !assignments.emplace_back(value.parse(*tokens))) {
      constexpr size_t kShown = 40;
      fail(path, ": the value '", value.name, "' is '", found.mapped().substr(0, kShown),
           "', which does not suit its C++ type");
    }
  }
  for (const auto& [key, text] : metadata) {
    if (!is_reserved(key)) continue;
    fail(path, ": the value '", key.substr(std::size(kValuePrefix) - 1), "' is not expected");
  }
  return assignments;
}

std::string key_of(const std::string& leaf_name) {
  return leaf_name.empty() ? "tensor" : leaf_name;
}

Tensor from_array(Array array, bool weak = false) {
  return detail::TensorImpl::make({.array = std::move(array), .weak = weak});
}

std::map<std::string, Tensor> tensors_in(Safetensors contents) {
  std::map<std::string, Tensor> tensors;
  for (auto& [key, array] : contents.arrays) tensors.emplace(key, from_array(std::move(array)));
  return tensors;
}

}  // namespace

void detail::save(const std::string& path, const FlatTree& tree, const PlainValues& plain,
                  const Metadata& metadata) {
  const CallSite site("save", {});
  Safetensors contents{.metadata = with_values(metadata, plain)};
  for (size_t i = 0; i < tree.leaves.size(); ++i) {
    const std::string key = key_of(tree.names[i]);
    if (!tree.leaves[i]->has_value()) fail("the tensor '", key, "' holds nothing");
    if (!contents.arrays.emplace(key, array_of(*tree.leaves[i])).second) {
      fail("two leaves have the key '", key, "'");
    }
  }
  throw_if_error(write_safetensors(path, contents));
}

Metadata detail::load(const std::string& path, const FlatTree& tree, const PlainValues& plain) {
  Safetensors contents = value_or_throw(read_safetensors(path));
  Tensors loaded;
  for (size_t i = 0; i < tree.leaves.size(); ++i) {
    const std::string key = key_of(tree.names[i]);
    const Tensor& leaf = *tree.leaves[i];
    auto found = contents.arrays.extract(key);
    if (!found && leaf.has_value() && std::ranges::count(plain.zero_if_not_saved, &leaf) > 0) {
      loaded.push_back(zeros_like(leaf));
      continue;
    }
    if (!found) fail(path, ": the tensor '", key, "' is missing");
    if (leaf.has_value() && found.mapped().type() != type_of(leaf)) {
      fail(path, ": the tensor '", key, "' is ", found.mapped().type().to_string(), ", but ",
           type_string(leaf), " is expected");
    }
    loaded.push_back(from_array(std::move(found.mapped()), leaf.has_value() && leaf.is_weak()));
  }
  if (!contents.arrays.empty()) {
    fail(path, ": the tensor '", contents.arrays.begin()->first, "' is not expected (",
         contents.arrays.size(), " such in all)");
  }
  for (const auto& assign : read_values(path, contents.metadata, plain)) assign();
  for (size_t i = 0; i < loaded.size(); ++i) *tree.leaves[i] = std::move(loaded[i]);
  return users_part(std::move(contents.metadata));
}

std::map<std::string, Tensor> load_tensors(const std::string& path) {
  return tensors_in(value_or_throw(read_safetensors(path)));
}

std::map<std::string, Tensor> map_tensors(const std::string& path) {
  return tensors_in(value_or_throw(map_safetensors(path)));
}

Metadata load_metadata(const std::string& path) {
  return users_part(value_or_throw(read_safetensors_metadata(path)));
}

}  // namespace weft
