// A public comparison of frameworks was withdrawn over warm-up, compile modes and TF32. Here one
// framework runs one model, and only the way of measuring changes.

#include <chrono>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include "tools/study/studies.h"
#include "weft/core/core.h"
#include "weft/models/transformer.h"

namespace weft::study {
namespace {

struct Workload {
  nn::TransformerConfig config;
  nn::Transformer params;
  Tensor input;

  Tensor operator()(const Tensor& x) const { return nn::transformer(config, params, x, {}); }

  Variant compiled(const Study& study, const std::string& flags) const {
    return {flags, [this, f = jit(*this, study.options(flags))] { return std::vector{f(input)}; }};
  }
};

// Each round starts from nothing: a study has no cache.
const Table& time_warm_up(Study& study, const Workload& work, const std::string& flags) {
  Table table{"From a cold start, " + flags,
              "ms",
              {{"compile"}, {"first call"}, {"second call"}, {"tenth call"}}};
  for (int round = 0; round < Study::kFewestRounds; ++round) {
    const auto f = jit(work, study.options(flags));
    std::vector<double> times = {seconds_of([&] { f.compile(work.input); })};
    while (times.size() <= 10) times.push_back(seconds_of([&] { (void)f(work.input); }));
    auto row = table.rows.begin();
    for (const int call : {0, 1, 2, 10}) row++->samples.push_back(1e3 * times[call]);
  }
  return study.add(table);
}

// When a cost that is paid once is made up for by `fast` in place of `slow`.
std::string break_even(double extra_ms, const Row& fast, const Row& slow) {
  if (!Ratio(fast, slow).is_faster()) return "does not clearly pay";
  const double calls = std::ceil(extra_ms / (slow.median() - fast.median()));
  return calls > 1 ? absl::StrFormat("pays from call %.0f on", calls) : "pays at once";
}

void compare_compile_modes(Study& study, const Workload& work) {
  std::vector<Variant> variants;
  std::vector<const Table*> starts;
  for (const char* flags : {"--opt=default", "--opt=quick", "--opt=autotune"}) {
    variants.push_back(work.compiled(study, flags));
    starts.push_back(&time_warm_up(study, work, flags));
  }
  variants.push_back({"op by op", [&] { return std::vector{work(work.input)}; }});
  const Table& steady = study.compare({"Steady calls"}, variants);

  const Table& cold = *starts[0];
  const Row& plain = steady.rows[0];
  const double compile_ms = cold["compile"].median();
  study.conclude(absl::StrCat(
      "Against the tenth call, the first ", Ratio(cold["first call"], cold["tenth call"]).verdict(),
      ", and the second ", Ratio(cold["second call"], cold["tenth call"]).verdict(),
      ". Counting the compilation into a mean of ten calls overstates a call ",
      format_number(1 + compile_ms / 10 / plain.median()), " times."));
  for (const size_t i : {1, 2}) {
    study.conclude(absl::StrCat("With ", variants[i].name, ", compiling ",
                                Ratio((*starts[i])["compile"], cold["compile"]).verdict(),
                                ", and a steady call ", Ratio(steady.rows[i], plain).verdict(),
                                "."));
  }
  study.conclude(absl::StrCat("Op by op, once every op is warm, a call ",
                              Ratio(steady["op by op"], plain).verdict(),
                              ". Compiling the whole takes ", format_number(compile_ms),
                              " ms, and ", break_even(compile_ms, plain, steady["op by op"]), "."));
}

void compare_precisions(Study& study, const Workload& work) {
  const auto widen = [](const Tensor& x) { return astype(x, f64); };
  const Workload wide{work.config, tree_map(widen, work.params), widen(work.input)};
  const Tensor exact = jit(wide)(wide.input);
  std::vector<Variant> variants;
  for (const std::string precision : {"highest", "tf32", "bf16"}) {
    variants.push_back(work.compiled(study, "--matmul_precision=" + precision));
  }
  const Table& t =
      study.compare({.title = "Steady calls, by precision", .tolerance = 0.05}, variants);
  for (size_t i = 0; i < variants.size(); ++i) {
    study.conclude(absl::StrFormat("%s is off from f64 by %.1e%s.", variants[i].name,
                                   relative_error(widen(variants[i].call()[0]), exact),
                                   i == 0 ? "" : ", and " + Ratio(t.rows[i], t.rows[0]).verdict()));
  }
}

// One framework is often timed with graphs and the other without, or a clock stops before the GPU.
void compare_launches(Study& study, const Workload& work) {
  const std::vector<Variant> variants = {work.compiled(study, "--cuda_graphs"),
                                         work.compiled(study, "--nocuda_graphs")};
  const Table& t = study.compare({"Steady calls, by how kernels are launched"}, variants);
  Table clocks{"A call with CUDA graphs, by when the clock stops",
               "ms",
               {{"when the GPU is done"}, {"when the call returns"}}};
  for (int round = 0; round < Study::kFewestRounds; ++round) {
    std::chrono::duration<double, std::milli> until_return{};
    clocks.rows[0].samples.push_back(1e3 * seconds_of([&] {
                                       const auto start = std::chrono::steady_clock::now();
                                       variants[0].call();
                                       until_return = std::chrono::steady_clock::now() - start;
                                     }));
    clocks.rows[1].samples.push_back(until_return.count());
  }
  study.conclude(absl::StrCat("Without CUDA graphs, a call ", Ratio(t.rows[1], t.rows[0]).verdict(),
                              ". A clock that does not wait for the GPU sees ",
                              format_number(100 * Ratio(clocks.rows[1], clocks.rows[0]).median()),
                              "% of its time."));
  study.add(clocks);
}

}  // namespace

void fair_bench(Study& study, int64_t size) {
  const nn::TransformerConfig config{.layers = 2, .width = size, .heads = 4, .hidden = 4 * size};
  const Workload work{config, nn::init_transformer(nn::random_initializer(0), config),
                      random::normal(random::key(0), {4, size / 2, size})};
  study.describe("model",
                 "the forward pass of two transformer blocks on " + type_string(work.input));
  compare_compile_modes(study, work);
  if (study.is_on_gpu()) compare_launches(study, work);
  compare_precisions(study, work);
}

}  // namespace weft::study
