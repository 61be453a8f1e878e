#include "python/plugin/explain.h"

#include "nlohmann/json.hpp"

#include "weft/runtime/base/status.h"

namespace weft::pjrt {
namespace {

using nlohmann::json;

thread_local Explanation last_report;

template <typename T>
std::optional<T> unless_null(const json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

}  // namespace

absl::Status ExplainedProgram::explain(std::span<const Array> arguments) const {
  const json known = json::parse(request);
  WEFT_ASSIGN_OR_RETURN(last_report, explain_program(text, arguments, options,
                                                     {.name = known.at("name"),
                                                      .file = known.at("file"),
                                                      .line = known.at("line"),
                                                      .calls = known.at("calls"),
                                                      .traces = known.at("traces"),
                                                      .retrace_reason = known.at("retrace_reason"),
                                                      .trace_milliseconds = known.at("trace_ms")}));
  return absl::OkStatus();
}

// Completes this thread's last report by what only Python knows, and gives it in each form, as JSON
// that lasts until the next call. Null if that fails.
extern "C" const char* weft_report(const char* additions) {
  thread_local std::string forms;
  try {
    const json added = json::parse(additions);
    if (added.contains("jax")) {
      const json& peer = added["jax"];
      last_report.peer = {unless_null<double>(peer.at("ms")), unless_null<bool>(peer.at("agrees")),
                          peer.at("note")};
      for (size_t i = 0; i < last_report.findings.size(); ++i)
        last_report.findings[i].text = added.at("texts").at(i);
    }
    const json all = {{".txt", last_report.to_text()},
                      {"element", last_report.to_html()},
                      {".html", last_report.to_page()},
                      {".json", last_report.to_json()}};
    forms = all.dump(-1, ' ', false, json::error_handler_t::replace);
    return forms.c_str();
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace weft::pjrt
