#include "weft/ir/screen.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_join.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "mlir/IR/OperationSupport.h"

#include "weft/ir/import.h"
#include "weft/runtime/array.h"
#include "weft/runtime/plugins.h"
#include "weft/runtime/status.h"

namespace weft::ir {
namespace {

using llvm::StringRef;

constexpr StringRef kElementTypes[] = {"i1",   "i8",   "i16", "i32",  "i64", "ui8", "ui16",
                                       "ui32", "ui64", "f16", "bf16", "f32", "f64"};

constexpr StringRef kNoBreakSpace = "\xC2\xA0";

bool is_name_character(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$'; }

// From the `<` that starts `text` to its `>`; nothing if that is not on the same line.
StringRef angle_group(StringRef text) {
  int depth = 0;
  for (size_t i = 0; i < text.size() && text[0] == '<' && text[i] != '\n'; ++i) {
    depth += (text[i] == '<') - (text[i] == '>');
    if (depth == 0) return text.take_front(i + 1);
  }
  return {};
}

class Screen {
 public:
  Screen(mlir::MLIRContext* context, std::string& text, const std::string& name)
      : context_(context), text_(text), name_(name), rest_(text) {}

  absl::Status run() {
    while (!rest_.empty()) {
      WEFT_RETURN_IF_ERROR(take_token());
      if (depth_ > kMaxNesting)
        return error("brackets nest deeper than the limit of ", kMaxNesting);
    }
    return refusal();
  }

 private:
  absl::Status take_token() {
    const char first = rest_[0];
    if (rest_.starts_with("//")) {
      rest_ = rest_.substr(rest_.find('\n'));
    } else if (first == '"') {
      take_string();
    } else if (llvm::isAlpha(first) || first == '_') {
      return take_word();
    } else if (llvm::isDigit(first) || StringRef("%@^#!").contains(first)) {
      const StringRef token = take(1 + rest_.drop_front().take_while(is_name_character).size());
      if (first == '!') return note_type_name(token);
      if (first == '#') return note_alias(token);
    } else if (rest_.starts_with(kNoBreakSpace)) {  // Text copied from a web page has these.
      overwrite(take(kNoBreakSpace.size()), "");
    } else if (!llvm::isASCII(first)) {
      return error("'", rest_.take_until([](char c) { return llvm::isASCII(c); }).str(),
                   "' may stand only in a string or a comment");
    } else if (first == '\x1B') {
      return error("the text holds a terminal's colour codes; write it to a file without them");
    } else if (!rest_.consume_front("->")) {
      take_punctuation();
    }
    return absl::OkStatus();
  }

  void take_punctuation() {
    // The generic form writes this as a property, which the elementwise ops here do not have.
    if (const StringRef group = rest_.starts_with("<{result_accuracy") ? angle_group(rest_) : "";
        !group.empty()) {
      overwrite(group.take_front(), "");
      overwrite(group.take_back(), "");
    }
    const char c = take(1)[0];
    line_ += c == '\n';
    if (c == '\n' && depth_ == 0) defined_ = {};
    depth_ += StringRef("([{<").contains(c) - (depth_ > 0 && StringRef(")]}>").contains(c));
    if (c == ')' && depth_ <= location_depth_) location_depth_ = -1;
  }

  void take_string() {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"' && rest_[end] != '\n') {
      end += rest_[end] == '\\' ? 2 : 1;
    }
    const StringRef token = take(end + rest_.substr(end).starts_with("\""));
    const bool is_symbol = token.data() > text_.data() && token.data()[-1] == '@';
    if (location_depth_ < 0 && !is_symbol && token.contains('.') && rest_.starts_with("(")) {
      note_op(token);
    }
  }

  absl::Status take_word() {
    const StringRef word = take(rest_.take_while(is_name_character).size());
    const StringRef next = rest_.ltrim(" \t");
    if (word == "tensor") return note_tensor(angle_group(next));
    if (word == "loc" && location_depth_ < 0 && next.starts_with("(")) location_depth_ = depth_;
    if (word == "dense_resource") refuse("a constant that was left out (dense_resource)");
    if (word == "tuple" && next.starts_with("<")) refuse("a tuple");
    const bool is_key = !next.empty() && StringRef("=,}").contains(next[0]);
    if (word == "mhlo.sharding" && next.starts_with("= \"{devices")) {
      refuse("a sharding in the form that JAX writes without Shardy (mhlo.sharding)");
    }
    if (word.contains('.') && !is_key) note_op(word);
    return absl::OkStatus();
  }

  // `token` is in quotes in the generic form.
  void note_op(StringRef token) {
    const StringRef op = token.trim('"');
    if (op == "stablehlo.custom_call") return note_custom_call(/*is_generic=*/token != op);
    if (mlir::RegisteredOperationName::lookup(op, context_)) return;
    if (op.starts_with("sdy.")) {
      refuse("a sharding (" + op.str() + ")");
    } else {
      refuse(op.str());
    }
  }

  void note_custom_call(bool is_generic) {
    const StringRef line = rest_.substr(0, rest_.find('\n'));
    const StringRef target = line.split(is_generic ? "call_target_name = " : "@").second;
    const std::string name = target.ltrim('"').take_while(is_name_character).str();
    custom_call_line_ = line_;
    if (!is_builtin_call(name) && !find_kernel(name).ok()) refuse("the custom call @" + name);
  }

  absl::Status note_tensor(StringRef group) {
    if (group.empty()) return absl::OkStatus();
    StringRef type = group.drop_front().drop_back().trim();
    Shape shape;
    for (uint64_t size; !type.consumeInteger(10, size); type = type.ltrim("x ")) {
      shape.push_back(std::min<uint64_t>(size, INT64_MAX));
    }
    if (const absl::Status status = validate_shape(shape); !status.ok()) {
      return error(status.message());
    }
    if (type.starts_with("?") || type.starts_with("*")) {
      refuse("a dynamic shape");
      type = type.ltrim("?*x0123456789").split(',').first;
    }
    if (type == "index" && line_ == custom_call_line_) return absl::OkStatus();  // Of a layout.
    // The parser says more about an element type that is mistyped or missing.
    if (!llvm::is_contained(kElementTypes, type) && !type.empty() && type[0] != '!') {
      refuse("the type " + type.str());
    }
    return absl::OkStatus();
  }

  // A few lines of aliases that name each other can spell a type larger than memory.
  absl::Status note_type_name(StringRef name) {
    if (depth_ == 0 && rest_.ltrim(' ').starts_with("=")) {
      defined_ = name;
      type_sizes_[name] = 1;
    } else if (!type_sizes_.contains(name)) {
      refuse("the type " + name.str());
    } else if (defined_.starts_with("!")) {
      const int parts = type_sizes_.lookup(name) + depth_;
      if ((type_sizes_[defined_] += parts) > kMaxTypeParts) {
        return error("a type alias has more parts than the limit of ", kMaxTypeParts);
      }
    }
    return absl::OkStatus();
  }

  // Locations nest through aliases, where brackets do not show it.
  absl::Status note_alias(StringRef alias) {
    if (depth_ == 0 && rest_.ltrim(' ').starts_with("=")) {
      defined_ = alias;
    } else if (!defined_.empty() && depth_ > 0) {
      const int depth = alias_depths_.lookup(alias) + depth_;
      alias_depths_[defined_] = std::max(alias_depths_.lookup(defined_), depth);
      if (depth > kMaxLocationDepth) {
        return error("locations nest deeper than the limit of ", kMaxLocationDepth);
      }
    }
    return absl::OkStatus();
  }

  StringRef take(size_t size) {
    const StringRef token = rest_.take_front(size);
    rest_ = rest_.substr(size);
    return token;
  }

  // `part` is a piece of the text, and no shorter than `with`.
  void overwrite(StringRef part, StringRef with) {
    if (part.empty()) return;
    char* start = text_.data() + (part.data() - text_.data());
    std::fill(llvm::copy(with, start), start + part.size(), ' ');
  }

  void refuse(const std::string& what) {
    std::vector<int>& lines = refused_[what];
    if (lines.empty() || lines.back() != line_) lines.push_back(line_);
  }

  template <typename... Pieces>
  absl::Status error(const Pieces&... pieces) const {
    return invalid(name_, ":", line_, ": ", pieces...);
  }

  absl::Status refusal() const {
    constexpr size_t kLinesShown = 8;
    if (refused_.empty()) return absl::OkStatus();
    std::vector<std::string> items;
    for (const auto& [what, lines] : refused_) {
      const auto shown = llvm::ArrayRef(lines).take_front(kLinesShown);
      items.push_back(absl::StrCat(
          what, lines.size() > 1 ? " on lines " : " on line ", absl::StrJoin(shown, ", "),
          lines.size() > kLinesShown ? absl::StrCat(" and ", lines.size() - kLinesShown, " more")
                                     : ""));
    }
    return invalid(name_, ": weft does not support ", absl::StrJoin(items, "; "));
  }

  mlir::MLIRContext* context_;
  std::string& text_;
  const std::string& name_;
  StringRef rest_;
  int line_ = 1;
  int custom_call_line_ = 0;
  int depth_ = 0;
  int location_depth_ = -1;  // The depth around the loc(...) being read, if any.
  StringRef defined_;        // The alias that this line defines.
  llvm::StringMap<int> alias_depths_;
  llvm::StringMap<int> type_sizes_;
  llvm::MapVector<std::string, std::vector<int>, std::map<std::string, unsigned>> refused_;
};

}  // namespace

absl::Status screen_program(mlir::MLIRContext* context, std::string& text,
                            const std::string& name) {
  return Screen(context, text, name).run();
}

}  // namespace weft::ir
