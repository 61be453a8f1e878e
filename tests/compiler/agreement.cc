#include "compiler/agreement.h"

#include <cmath>
#include <random>

#include "gtest/gtest.h"

namespace weft {
namespace {

using Elements = std::vector<std::vector<double>>;

Elements run(const Function& function, const Tensors& inputs, const Options& options,
             ProgramStats* stats = nullptr) {
  const auto compiled = jit(function, options);
  Elements results;
  for (const Tensor& result : compiled(Tensors(inputs)))
    results.push_back(result.to_vector<double>());
  if (stats != nullptr) *stats = compiled.report().program;
  return results;
}

double relative_error(const std::vector<double>& got, const std::vector<double>& wanted) {
  double error = 0, largest = 1e-30;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isnan(got[i])) return INFINITY;
    error = std::max(error, std::abs(got[i] - wanted[i]));
    largest = std::max(largest, std::abs(wanted[i]));
  }
  return error / largest;
}

}  // namespace

Tensor sample(const Shape& shape) {
  size_t count = 1;
  for (int64_t size : shape) count *= size;
  static std::minstd_rand engine;
  std::vector<float> elements(count);
  for (float& element : elements) element = static_cast<float>(engine() % 2001) / 1000 - 1;
  return tensor(elements, shape);
}

ProgramStats expect_agreement(const Function& function, const Tensors& inputs, Options options) {
  const Elements wanted = run(function, inputs, {.runtime = "reference"});
  ProgramStats stats;
  options.threads = 2;
  const Elements got = run(function, inputs, options, &stats);
  EXPECT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_LT(relative_error(got[i], wanted[i]), 2e-5) << "result " << i;
  options.guard_buffers = true;
  options.threads = options.onednn ? 2 : 3;  // oneDNN's sums depend on the blocks that it is given.
  EXPECT_TRUE(run(function, inputs, options) == got)
      << "under guard pages, with " << options.threads << " threads";
  return stats;
}

}  // namespace weft
