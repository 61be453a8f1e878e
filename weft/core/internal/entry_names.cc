#include "weft/core/internal/entry_names.h"

#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

#include "weft/core/internal/op.h"

namespace weft::detail {
namespace {

// "1.blocks.w" is "1" and "blocks.w".
std::pair<std::string, std::string> split_first(const std::string& path) {
  return absl::StrSplit(path, absl::MaxSplits('.', 1));
}

std::string join(const std::string& head, const std::string& rest) {
  return head.empty() || rest.empty() ? head + rest : head + "." + rest;
}

Names replace_positions(const Names& paths, const Names& given, const char* role) {
  Names names;
  for (const std::string& path : paths) {
    const auto [first, rest] = split_first(path);
    size_t position = 0;
    if (!absl::SimpleAtoi(first, &position) || position >= given.size()) {
      fail(given.size(), " names are given for the ", role, ", which are not a tuple of that many");
    }
    names.push_back(join(given[position], rest));
  }
  return names;
}

Names checked(Names names, const char* role) {
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (name.empty()) fail("one of the ", role, " has an empty name");
    if (!seen.insert(name).second) fail("two of the ", role, " are called '", name, "'");
  }
  return names;
}

}  // namespace

Names name_arguments(const Names& paths, const Names& given, size_t count) {
  if (!given.empty()) {
    if (given.size() != count) fail(given.size(), " names are given for ", count, " arguments");
    return checked(replace_positions(paths, given, "arguments"), "arguments");
  }
  Names names;
  for (const std::string& path : paths) names.push_back(split_first(path).second);
  const std::multiset<std::string> all(names.begin(), names.end());
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty() || all.count(names[i]) > 1) names[i] = absl::StrCat("arg", i);
  }
  return checked(std::move(names), "arguments");
}

Names name_results(const Names& paths, const Names& given) {
  if (given.size() > 1) return checked(replace_positions(paths, given, "results"), "results");
  Names names;
  for (const std::string& path : paths) {
    names.push_back(given.empty() ? absl::StrCat("result", names.size()) : join(given[0], path));
  }
  return checked(std::move(names), "results");
}

}  // namespace weft::detail
