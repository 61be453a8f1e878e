#include "tests/compiler/agreement.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace weft {
namespace {

Tensors run(const Function& function, const Tensors& inputs, const Options& options,
            ProgramStats* stats = nullptr) {
  const auto compiled = jit(function, options);
  Tensors results = compiled(Tensors(inputs));
  if (stats != nullptr) *stats = compiled.report().program;
  return results;
}

// Of those that are finite and not zero.
double median_magnitude(std::vector<double> elements) {
  std::erase_if(elements, [](double x) { return !std::isnormal(x); });
  if (elements.empty()) return 0;
  for (double& x : elements) x = std::abs(x);
  const auto middle = elements.begin() + (std::ssize(elements) - 1) / 2;
  std::ranges::nth_element(elements, middle);
  return *middle;
}

template <typename T, typename Matches>
testing::AssertionResult all_match(const std::vector<T>& got, const std::vector<T>& wanted,
                                   Matches matches) {
  const auto [x, y] = std::ranges::mismatch(got, wanted, matches);
  if (x == got.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "element " << x - got.begin() << " is " << *x << ", not " << *y;
}

void expect_all_agree(const Tensors& got, const Tensors& wanted, double tolerance) {
  ASSERT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(agrees(got[i], wanted[i], tolerance)) << "in result " << i;
  }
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

testing::AssertionResult agrees(const Tensor& got, const Tensor& wanted, double tolerance) {
  if (got.shape() != wanted.shape() || got.dtype() != wanted.dtype()) {
    return testing::AssertionFailure() << "the shapes or the dtypes differ";
  }
  if (!is_float(got.dtype())) {
    return all_match(got.to_vector<int64_t>(), wanted.to_vector<int64_t>(), std::equal_to());
  }
  const std::vector<double> elements = wanted.to_vector<double>();
  const double median = tolerance > 0 ? median_magnitude(elements) : 0;
  return all_match(got.to_vector<double>(), elements, [&](double x, double y) {
    if (!std::isfinite(y)) return std::isnan(y) ? std::isnan(x) : x == y;
    return std::abs(x - y) <= tolerance * (std::abs(y) + median);
  });
}

ProgramStats expect_agreement(const Function& function, const Tensors& inputs, Options options) {
  ProgramStats stats;
  options.threads = 2;
  const Tensors got = run(function, inputs, options, &stats);
  expect_all_agree(got, run(function, inputs, {.runtime = "reference"}), kTolerance);
  options.guard_buffers = true;
  options.threads = options.onednn ? 2 : 3;  // oneDNN's sums depend on the blocks that it is given.
  SCOPED_TRACE(testing::Message() << "under guard pages, with " << options.threads << " threads");
  expect_all_agree(run(function, inputs, options), got, 0);
  return stats;
}

}  // namespace weft
