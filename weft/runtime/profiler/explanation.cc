// An explanation as text, as HTML and as JSON.

#include "weft/runtime/explanation.h"

#include <algorithm>
#include <filesystem>
#include <ostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/io/text.h"

namespace weft {
namespace {

constexpr int kJsonVersion = 1;
constexpr size_t kFindingsInText = 3;
constexpr double kLeastShareInText = 0.05;

constexpr char kStyle[] = R"(<style>
.weft { font: 14px/1.45 system-ui, sans-serif; max-width: 60em; overflow-wrap: anywhere }
.weft p { margin: .2em 0 }
.weft li { margin-top: 1em }
.weft code { font: 13px ui-monospace, monospace; background: #8882; padding: .1em .3em }
.weft .bar { height: 4px; background: #d9822b; margin: .3em 0 }
.weft .note { opacity: .7 }
</style>)";

std::string percent(double part, double whole) {
  return absl::StrFormat("%.0f%%", 100 * part / whole);
}

std::string times_of(const Explanation& e) {
  std::string text =
      absl::StrCat(e.name, " takes ", format_milliseconds(e.milliseconds), " a call");
  if (e.floor_milliseconds) {
    absl::StrAppend(&text, e.is_near_floor ? ", which is near the " : ", against the ",
                    format_milliseconds(*e.floor_milliseconds), " that this machine allows",
                    e.is_near_floor ? ": only less work would make it much faster" : "");
  }
  text += ".";
  if (!e.peer) return text;
  const auto& [milliseconds, agrees, note] = *e.peer;
  if (!milliseconds) return absl::StrCat(text, " JAX's own back end did not run it: ", note);
  return absl::StrCat(
      text, " JAX's own back end takes ", format_milliseconds(*milliseconds),
      agrees == true ? ", and the results agree." : ", and the results differ: " + note + ".");
}

std::string place_of(const Finding& finding) {
  if (finding.file.empty()) return "(no source line)";
  std::error_code error;
  const std::string near = std::filesystem::proximate(finding.file, error);
  return absl::StrCat(error || near.starts_with("..") ? finding.file : near, ":", finding.line);
}

// What follows the source line, a paragraph each.
std::vector<std::string> paragraphs_of(const Finding& finding, double call_milliseconds) {
  std::string cost = format_milliseconds(finding.milliseconds);
  if (finding.cause != Cause::retracing && finding.cause != Cause::compile_time)
    absl::StrAppend(&cost, " (", percent(finding.milliseconds, call_milliseconds), ")");
  if (!finding.arguments.empty())
    absl::StrAppend(&cost, ", from ", absl::StrJoin(finding.arguments, ", "));
  std::vector<std::string> paragraphs = {absl::StrCat(cost, ". ", finding.why)};
  if (const std::optional<Finding::Test>& test = finding.test) {
    paragraphs.push_back(
        absl::StrCat("Tested: ", format_milliseconds(test->milliseconds), " as it is, and ",
                     format_milliseconds(test->changed_milliseconds), " with ", test->change,
                     test->is_within_noise ? ", a difference within the noise." : "."));
  }
  paragraphs.push_back("Try: " + finding.advice);
  return paragraphs;
}

// A program's names and lines may not command a terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c != '\n' && absl::ascii_iscntrl(c); }, ' ');
  return text;
}

template <typename T>
nlohmann::ordered_json or_null(const std::optional<T>& value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

auto writer_for(const std::string& path) {
  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (extension == ".html") return &Explanation::to_page;
  if (extension == ".json") return &Explanation::to_json;
  if (extension == ".txt") return &Explanation::to_text;
  throw Error("cannot save a report as " + path + ": end the name in .html, .json or .txt");
}

}  // namespace

std::string_view name_of(Cause cause) {
  constexpr std::string_view kNames[] = {"arithmetic",
                                         "memory",
                                         "copy_in_loop",
                                         "not_donated",
                                         "tiny_steps",
                                         "tiny_program",
                                         "waiting_lanes",
                                         "collective_in_condition",
                                         "collective",
                                         "large_temporary",
                                         "stacked_residual",
                                         "unintended_f64",
                                         "scalar",
                                         "one_thread",
                                         "library",
                                         "host_call",
                                         "retracing",
                                         "compile_time",
                                         "flags"};
  static_assert(std::size(kNames) == static_cast<size_t>(Cause::flags) + 1);
  return kNames[static_cast<int>(cause)];
}

std::string Explanation::to_text() const {
  std::string text = wrap(times_of(*this), "");
  if (is_near_floor) return printable(text);
  size_t shown = 0;
  for (const Finding& finding : findings) {
    const bool is_minor = finding.milliseconds < kLeastShareInText * milliseconds;
    if (shown == kFindingsInText || (shown > 0 && is_minor)) break;
    absl::StrAppend(&text, "\n", ++shown, ". ", place_of(finding), finding.text.empty() ? "" : "  ",
                    finding.text, "\n");
    for (const std::string& paragraph : paragraphs_of(finding, milliseconds))
      text += wrap(paragraph, "   ");
  }
  if (shown < findings.size()) {
    absl::StrAppend(&text, "\nThe page and the JSON have ", findings.size() - shown, " more.\n");
  }
  return printable(text);
}

std::string Explanation::to_html() const {
  std::string html = absl::StrCat("<div class=weft>", kStyle, "\n<p><b>",
                                  escape_html(times_of(*this)), "</b></p>\n");
  if (is_near_floor) html += "<details><summary>Where the time goes</summary>\n";
  html += "<ol>\n";
  for (const Finding& finding : findings) {
    absl::StrAppend(&html, "<li><p><b>", escape_html(place_of(finding)), "</b>");
    if (!finding.text.empty())
      absl::StrAppend(&html, " <code>", escape_html(finding.text), "</code>");
    absl::StrAppend(&html, "</p><div class=bar style='width: ",
                    percent(std::min(finding.milliseconds, milliseconds), milliseconds),
                    "'></div>");
    for (const std::string& paragraph : paragraphs_of(finding, milliseconds))
      absl::StrAppend(&html, "<p>", escape_html(paragraph), "</p>");
    html += "</li>\n";
  }
  return absl::StrCat(html, "</ol>", is_near_floor ? "</details>" : "",
                      "\n<p class=note>Compiled in ", format_milliseconds(compile_milliseconds),
                      ", for ", escape_html(machine), "</p></div>\n");
}

std::string Explanation::to_page() const {
  return absl::StrCat(
      "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<meta name=color-scheme "
      "content='light dark'>\n<meta name=viewport content='width=device-width'>\n<title>",
      escape_html(name), "</title>\n", to_html(), "</html>\n");
}

std::string Explanation::to_json() const {
  using Json = nlohmann::ordered_json;
  Json json = {{"version", kJsonVersion},
               {"name", name},
               {"machine", machine},
               {"ms", milliseconds},
               {"floor_ms", or_null(floor_milliseconds)},
               {"compile_ms", compile_milliseconds},
               {"near_floor", is_near_floor},
               {"jax", nullptr},
               {"findings", Json::array()}};
  if (peer) {
    json["jax"] = {{"ms", or_null(peer->milliseconds)},
                   {"agrees", or_null(peer->agrees)},
                   {"note", peer->note}};
  }
  for (const Finding& finding : findings) {
    Json test;
    if (finding.test) {
      test = {{"change", finding.test->change},
              {"ms", finding.test->milliseconds},
              {"changed_ms", finding.test->changed_milliseconds},
              {"within_noise", finding.test->is_within_noise}};
    }
    json["findings"].push_back({{"cause", name_of(finding.cause)},
                                {"file", finding.file},
                                {"line", finding.line},
                                {"text", finding.text},
                                {"arguments", finding.arguments},
                                {"ms", finding.milliseconds},
                                {"why", finding.why},
                                {"advice", finding.advice},
                                {"test", test}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void Explanation::check_file_name(const std::string& path) { writer_for(path); }

void Explanation::save(const std::string& path) const {
  throw_if_error(write_file(path, (this->*writer_for(path))()));
}

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
  return stream << explanation.to_text();
}

}  // namespace weft
