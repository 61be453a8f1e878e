// A study as text, as JSON and as a web page.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"

#include "tools/study/study.h"
#include "weft/runtime/io/text.h"

namespace weft::study {
namespace {

constexpr char kStyle[] = R"(
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.1em; margin-top: 2em }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .2em .6em; border-bottom: 1px solid #8884; vertical-align: middle }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.note { opacity: .7; font-size: .9em }
svg { display: block } rect { fill: #4c8fd6 } path { stroke: currentColor; fill: none }
)";

std::string spread_of(const Row& row) {
  return format_number(row.quantile(0)) + " to " + format_number(row.quantile(1));
}

// A bar from zero to the median, and whiskers from the least sample to the greatest.
std::string chart_of(const Row& row, double longest) {
  constexpr int kWidth = 300;
  const auto x = [&](double share) { return (kWidth - 1) * row.quantile(share) / longest; };
  return absl::StrFormat(
      R"(<svg width="%d" height="18" role="img" aria-label="%s"><rect y="2" width="%.1f" )"
      R"(height="14"/><path d="M%.1f 5v8m0 -4H%.1fm0 -4v8"/></svg>)",
      kWidth, spread_of(row), x(0.5), x(0), x(1));
}

std::string html_of(const Table& table) {
  // An outlier's whisker runs off the chart, rather than squeezing every bar.
  double longest = 1e-300;
  for (const Row& row : table.rows) {
    longest = std::max(longest, std::min(row.quantile(1), 2 * row.median()));
  }
  std::string html = absl::StrFormat(
      "<h2>%s</h2>\n<table>\n<tr><th><th><th class=number>median, %s<th class=number>range<th>\n",
      escape_html(table.title), escape_html(table.unit));
  for (const Row& row : table.rows) {
    absl::StrAppendFormat(
        &html, "<tr><td>%s<td>%s<td class=number>%s<td class=number>%s<td class=note>%s\n",
        escape_html(row.name), chart_of(row, longest), format_number(row.median()), spread_of(row),
        escape_html(row.note));
  }
  return html + "</table>\n";
}

}  // namespace

std::string Study::to_text() const {
  std::string text = name_ + ": " + question_ + "\n";
  for (const auto& [name, value] : settings_) text += wrap(value, "  " + name + ": ");
  for (const Table& table : tables_) {
    int width = 0;
    for (const Row& row : table.rows) width = std::max<int>(width, row.name.size());
    absl::StrAppendFormat(&text, "\n%s (%s: median and range of %d rounds)\n", table.title,
                          table.unit, table.rows.at(0).samples.size());
    for (const Row& row : table.rows) {
      absl::StrAppendFormat(&text, "  %-*s %9s  %-18s %s", width, row.name,
                            format_number(row.median()), spread_of(row), row.note);
      text.replace(text.find_last_not_of(' ') + 1, text.npos, "\n");
    }
  }
  text += "\nFindings\n";
  for (const std::string& finding : findings_) text += wrap(finding, "- ");
  return text;
}

std::string Study::to_json() const {
  using Json = nlohmann::ordered_json;
  Json json = {{"version", 1}, {"study", name_}, {"question", question_}, {"findings", findings_}};
  for (const auto& [name, value] : settings_) json["settings"][name] = value;
  for (const Table& table : tables_) {
    Json rows;
    for (const Row& row : table.rows) {
      rows.push_back({{"name", row.name},
                      {"median", row.median()},
                      {"samples", row.samples},
                      {"note", row.note}});
    }
    json["tables"].push_back({{"title", table.title}, {"unit", table.unit}, {"rows", rows}});
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string Study::to_html() const {
  std::string html = absl::StrFormat(
      "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
      "<meta name=viewport content='width=device-width'>\n<title>weft: %s</title>\n"
      "<style>%s</style>\n<h1>%s</h1>\n<ul>\n",
      escape_html(name_), kStyle, escape_html(question_));
  for (const std::string& finding : findings_) html += "<li>" + escape_html(finding) + "\n";
  html += "</ul>\n<p class=note>Bars are medians, and whiskers span all rounds.\n";
  for (const Table& table : tables_) html += html_of(table);
  html += "<h2>Settings</h2>\n<table>\n";
  for (const auto& [name, value] : settings_) {
    html += "<tr><th>" + escape_html(name) + "<td>" + escape_html(value) + "\n";
  }
  return html + "</table>\n</html>\n";
}

}  // namespace weft::study
