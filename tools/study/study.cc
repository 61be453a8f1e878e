#include "tools/study/study.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

#include "weft/backends/driver/call_timer.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/machine.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/io/file.h"

namespace weft::study {
namespace {

constexpr int kMostRounds = 25;

// Returns the largest error.
double check_results(const Comparison& comparison, const std::string& names,
                     const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  const std::string differ = absl::StrCat(names, " differ, in '", comparison.title, "': ");
  if (actual.size() != expected.size()) throw Error(differ + "their numbers of results do");
  double largest = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    largest = std::max(largest, relative_error(actual[i], expected[i]));
    if (largest <= comparison.tolerance) continue;
    throw Error(absl::StrFormat("%sresult%d is off by %.2g of its norm, where %.2g is allowed",
                                differ, i, largest, comparison.tolerance));
  }
  return largest;
}

// The mean of as many calls as take `least` seconds, and of one at least.
double sample(const Variant& variant, double least) {
  double total = 0;
  int64_t calls = 0;
  do {
    if (variant.prepare) variant.prepare();
    total += seconds_of([&] { variant.call(); });
    ++calls;
  } while (total < least);
  return total / calls;
}

}  // namespace

double Row::quantile(double share) const { return weft::quantile(samples, share); }

const Row& Table::operator[](const std::string& name) const {
  const auto found = std::ranges::find(rows, name, &Row::name);
  if (found == rows.end()) throw Error("the table '" + title + "' has no row '" + name + "'");
  return *found;
}

Ratio::Ratio(const Row& row, const Row& base) : Row{row.name} {
  for (size_t i = 0; i < std::min(row.samples.size(), base.samples.size()); ++i) {
    samples.push_back(row.samples[i] / base.samples[i]);
  }
}

bool Ratio::is_slower() const { return effect_of(samples) == Effect::slower; }

bool Ratio::is_faster() const { return effect_of(samples) == Effect::faster; }

std::string Ratio::verdict() const {
  if (is_slower() || is_faster()) return "takes " + format_number(median()) + " times as long";
  return "makes no clear difference (" + format_number(median()) + " times)";
}

Study::Study(std::string name, std::string question, Options options, double seconds)
    : name_(std::move(name)),
      question_(std::move(question)),
      options_(std::move(options)),
      seconds_(seconds) {
  describe("hardware", absl::StrCat(processor_name(), ", ", available_cores(), " cores, ",
                                    format_bytes(memory_limit())));
  if (is_on_gpu())
    describe("device", value_or_throw(Client::of_process().describe_device(options_)));
  std::string flags;
  for (const Flag& flag : option_flags(options_)) {
    if (!flag.value().empty()) absl::StrAppend(&flags, " --", flag.name, "=", flag.value());
  }
  describe("options", flags.substr(1));
}

Options Study::options(const std::string& flags) const {
  Options changed = options_;
  const std::vector<std::string> words = absl::StrSplit(flags, ' ', absl::SkipEmpty());
  throw_if_error(parse_flags(option_flags(changed), words).status());
  return changed;
}

bool Study::is_on_gpu() const { return is_gpu_runtime(options_.runtime); }

void Study::describe(std::string setting, std::string value) {
  settings_.emplace_back(std::move(setting), std::move(value));
}

const Table& Study::compare(const Comparison& comparison, const std::vector<Variant>& variants) {
  std::cerr << comparison.title << "...\n";
  Table table{comparison.title, comparison.unit};
  std::vector<Tensor> expected;
  for (const Variant& variant : variants) {
    if (variant.prepare) variant.prepare();
    Row& row = table.rows.emplace_back(Row{variant.name});
    if (table.rows.size() == 1) {
      expected = variant.call();
    } else {
      const std::string names = absl::StrCat("'", variant.name, "' and '", variants[0].name, "'");
      const double error = check_results(comparison, names, variant.call(), expected);
      row.note = error == 0 ? "equal results" : absl::StrFormat("results off by %.1e", error);
    }
  }
  expected.clear();

  double elapsed = 0;
  for (int round = 0; round < kFewestRounds || (round < kMostRounds && elapsed < seconds_);
       ++round) {
    elapsed += seconds_of([&] {
      // Each round starts one further on, so that no variant always finds the caches as another
      // left them.
      for (size_t turn = 0; turn < variants.size(); ++turn) {
        const size_t i = (round + turn) % variants.size();
        table.rows[i].samples.push_back(
            comparison.scale * sample(variants[i], seconds_ / kMostRounds / variants.size()));
      }
    });
  }
  return add(std::move(table));
}

void Study::save(const std::string& folder) const {
  throw_if_error(write_file(folder + "/" + name_ + ".json", to_json() + "\n"));
  throw_if_error(write_file(folder + "/" + name_ + ".html", to_html()));
  std::cerr << "The report is " << folder << "/" << name_ << ".html\n";
}

double seconds_of(const std::function<void()>& action) {
  throw_if_error(Client::of_process().wait_for_gpus());
  const auto start = std::chrono::steady_clock::now();
  action();
  throw_if_error(Client::of_process().wait_for_gpus());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) return INFINITY;
  if (!is_float(actual.dtype())) {
    return actual.to_vector<int64_t>() == expected.to_vector<int64_t>() ? 0 : INFINITY;
  }
  const std::vector<double> a = actual.to_vector<double>(), b = expected.to_vector<double>();
  long double distance = 0, norm = 0;  // No square of a double overflows one.
  for (size_t i = 0; i < a.size(); ++i) {
    const long double x = a[i], y = b[i];
    if (std::isfinite(x) && std::isfinite(y)) {
      distance += (x - y) * (x - y);
      norm += y * y;
    } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
      return INFINITY;
    }
  }
  return distance == 0 ? 0 : std::sqrt(distance / norm);
}

std::string format_number(double value) {
  const bool is_small = value != 0 && std::abs(value) < 100;
  return absl::StrFormat("%.*f", is_small ? 2 - int(std::floor(std::log10(std::abs(value)))) : 0,
                         value);
}

void make_report_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw Error("cannot write to the folder " + folder + ": " + error.message());
}

}  // namespace weft::study
