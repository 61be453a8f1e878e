// The names of an entry point's tensors, by the rules that EntryNames states.

#pragma once

#include <string>
#include <vector>

namespace weft::detail {

using Names = std::vector<std::string>;

// `paths` are the leaves' in the tuple of all `count` arguments.
Names name_arguments(const Names& paths, const Names& given, size_t count);
Names name_results(const Names& paths, const Names& given);

}  // namespace weft::detail
