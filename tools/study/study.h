// Answers a performance question by changing one thing at a time. A study compares variants that
// compute the same thing, and draws its conclusions from their times.

#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "weft/core/tensor.h"
#include "weft/runtime/options.h"

namespace weft::study {

struct Variant {
  std::string name;
  std::function<std::vector<Tensor>()> call;
  std::function<void()> prepare = {};  // Runs before each call, and is not timed.
};

struct Row {
  std::string name;
  std::vector<double> samples;  // One for each round.
  std::string note = {};

  double median() const { return quantile(0.5); }
  double quantile(double share) const;
};

struct Table {
  std::string title;
  std::string unit;
  std::vector<Row> rows;

  const Row& operator[](const std::string& name) const;
};

// One row over another, round by round, so that a drift in the machine's speed cancels.
struct Ratio : Row {
  Ratio(const Row& row, const Row& base);

  // By more than the noise.
  bool is_slower() const;
  bool is_faster() const;
  // "takes 1.31 times as long", or "makes no clear difference (1.02 times)".
  std::string verdict() const;
};

struct Comparison {
  std::string title;
  std::string unit = "ms";
  double scale = 1e3;       // From the seconds of a call to the unit.
  double tolerance = 1e-4;  // On each float result's Euclidean distance, as a share of its norm.
};

class Study {
 public:
  // `seconds` is how long each comparison goes on timing, once it has its fewest rounds.
  Study(std::string name, std::string question, Options options, double seconds);

  const Options& options() const { return options_; }
  // The same, changed by flags such as "--runtime=thunk --thunk_dag".
  Options options(const std::string& flags) const;
  bool is_on_gpu() const;

  // Calls each variant once, and throws unless its results are those of the first. Then times them
  // in turn, for several rounds.
  const Table& compare(const Comparison& comparison, const std::vector<Variant>& variants);
  // For what the study measured by itself.
  const Table& add(Table table) { return tables_.emplace_back(std::move(table)); }
  void describe(std::string setting, std::string value);
  void conclude(std::string finding) { findings_.push_back(std::move(finding)); }

  std::string to_text() const;
  std::string to_json() const;  // On one line.
  std::string to_html() const;
  // Writes NAME.json and NAME.html.
  void save(const std::string& folder) const;

  static constexpr int kFewestRounds = 5;

 private:
  std::string name_, question_;
  Options options_;
  double seconds_;
  std::vector<std::pair<std::string, std::string>> settings_;
  std::deque<Table> tables_;
  std::vector<std::string> findings_;
};

// How long `action` takes, with the work that it leaves to a GPU.
double seconds_of(const std::function<void()>& action);

// The Euclidean distance as a share of the norm of `expected`. Infinite if types or integers
// differ.
double relative_error(const Tensor& actual, const Tensor& expected);

// Three significant digits, or all those before the point.
std::string format_number(double value);

// Throws if the folder cannot be made or written to: ask before the work is done.
void make_report_folder(const std::string& folder);

}  // namespace weft::study
