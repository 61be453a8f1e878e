// From the breakdown of a call to its findings.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/backends/explain/breakdown.h"
#include "weft/backends/explain/input_facts.h"
#include "weft/passes/debug/page/page.h"
#include "weft/runtime/explanation.h"

namespace weft::explain {

// A change of the program's compilation that tests a cause.
struct Trial {
  std::string change;  // For the reader.
  Options options;
  std::vector<unsigned> donated;
};

struct Diagnosis {
  Finding finding;  // Without its line's text, and untested.
  std::optional<Trial> trial;
  std::map<int64_t, double> shares_of_steps;
};

// The most expensive first.
std::vector<Diagnosis> diagnose(const Breakdown& breakdown, const InputFacts& input,
                                const Options& options);

// Nothing if no flag is set that makes code slower.
std::optional<Trial> trial_of_default_flags(const Options& options);

// Gives a dump's page the findings, with times that are guessed. It prefers a profile's.
void show_findings(mlir::func::FuncOp main, const InputFacts& input, const Options& options,
                   DumpPage& page);

}  // namespace weft::explain
