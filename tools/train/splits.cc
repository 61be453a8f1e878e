#include "tools/train/splits.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace weft::train {
namespace {

enum class Role : uint8_t { train, validation, test, none };

struct Folder {
  std::string name;
  Role role = Role::none;
  std::string rest;  // The words that are neither its role nor fillers.
};

// In lower case. A capital after a small letter starts a word, and digits only divide them.
std::vector<std::string> words_of(const std::string& name) {
  std::string spaced;
  for (char before = 0; const char c : name) {
    if (absl::ascii_islower(before) && absl::ascii_isupper(c)) spaced += ' ';
    spaced += absl::ascii_isalpha(c) || !absl::ascii_isascii(c) ? absl::ascii_tolower(c) : ' ';
    before = c;
  }
  return absl::StrSplit(spaced, ' ', absl::SkipEmpty());
}

// "trainset" is "train", and "images" is nothing.
std::string without_filler(const std::string& word) {
  for (const std::string_view filler :
       {"dataset", "data", "set", "split", "images", "image", "imgs", "img"}) {
    if (word.ends_with(filler)) return word.substr(0, word.size() - filler.size());
  }
  return word;
}

Folder parse(const std::string& name) {
  static const std::map<std::string, Role> kRoles = {
      {"train", Role::train},           {"training", Role::train},   {"trainval", Role::train},
      {"val", Role::validation},        {"valid", Role::validation}, {"validate", Role::validation},
      {"validation", Role::validation}, {"dev", Role::validation},   {"eval", Role::validation},
      {"evaluation", Role::validation}, {"test", Role::test},        {"tests", Role::test},
      {"testing", Role::test},          {"holdout", Role::test}};
  Folder folder{name};
  for (const std::string& word : words_of(name)) {
    const std::string stem = without_filler(word);
    if (const auto known = kRoles.find(stem); known != kRoles.end()) {
      folder.role = std::min(folder.role, known->second);
    } else {
      folder.rest += stem;
    }
  }
  return folder;
}

}  // namespace

Splits find_splits(const std::vector<std::string>& names) {
  std::vector<Folder> folders;
  std::set<std::string> train_rests = {""}, held_out_rests = {""};
  for (const std::string& name : names) {
    const Folder& folder = folders.emplace_back(parse(name));
    if (folder.role == Role::none) continue;
    (folder.role == Role::train ? train_rests : held_out_rests).insert(folder.rest);
  }
  std::ranges::sort(folders, {}, [](const Folder& f) { return std::tie(f.role, f.name); });
  Splits splits;
  for (const auto& [name, role, rest] : folders) {
    if (role == Role::none || !train_rests.contains(rest) || !held_out_rests.contains(rest)) {
      splits.others.push_back(name);
    } else {
      (role == Role::train ? splits.train : splits.held_out).push_back(name);
    }
  }
  return splits;
}

}  // namespace weft::train
