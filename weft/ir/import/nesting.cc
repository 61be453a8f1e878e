#include "weft/ir/import/nesting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include "weft/runtime/base/status.h"

namespace weft::ir {
namespace {

using llvm::StringRef;

// A comment, a string, an alias, an arrow, or else one character.
StringRef first_token(StringRef text) {
  if (text.starts_with("//")) return text.substr(0, text.find('\n'));
  if (text.starts_with("->")) return text.take_front(2);
  size_t end = 1;
  if (text[0] == '"') {
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    return text.take_front(end + 1);
  }
  if (text[0] == '#' || text[0] == '!') {
    while (end < text.size() && (llvm::isAlnum(text[end]) || StringRef("_.$").contains(text[end])))
      ++end;
  }
  return text.take_front(end);
}

}  // namespace

absl::Status check_nesting(StringRef text, const std::string& name) {
  int depth = 0;
  // Aliases nest where brackets do not show it: a few lines can spell a type larger than memory.
  llvm::StringMap<int> sizes;
  StringRef defined;
  for (StringRef rest = text; !rest.empty();) {
    const StringRef token = first_token(rest);
    const auto error = [&](const auto&... pieces) {
      return invalid(name, ":", text.drop_back(rest.size()).count('\n') + 1, ": ", pieces...);
    };
    if (token == "\x1B")
      return error("the text holds a terminal's colour codes; write it to a file without them");
    if (!llvm::isASCII(token[0])) {
      return error("'", rest.take_until([](char c) { return llvm::isASCII(c); }).str(),
                   "' may stand only in a string or a comment");
    }
    rest = rest.drop_front(token.size());
    depth += StringRef("([{<").contains(token[0]);
    depth -= depth > 0 && StringRef(")]}>").contains(token[0]);
    if (depth > kMaxNesting) return error("brackets nest deeper than the limit of ", kMaxNesting);
    if (token == "\n" && depth == 0) defined = {};
    if (token[0] != '#' && token[0] != '!') continue;
    if (depth == 0 && rest.ltrim(' ').starts_with("=")) {
      sizes[defined = token] = 1;
    } else if (const int size = sizes.lookup(token) + depth; defined.starts_with("!")) {
      if ((sizes[defined] += size) > kMaxTypeParts)
        return error("a type alias has more parts than the limit of ", kMaxTypeParts);
    } else if (!defined.empty()) {
      sizes[defined] = std::max(sizes.lookup(defined), size);
      if (size > kMaxLocationDepth)
        return error("locations nest deeper than the limit of ", kMaxLocationDepth);
    }
  }
  return absl::OkStatus();
}

}  // namespace weft::ir
