// What the tests of core share: tensors made on the host, and checks of a function's transforms.

#pragma once

#include <functional>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "weft/core/core.h"

#define EXPECT_ERROR(statement, text)     \
  EXPECT_THAT([&] { (void)(statement); }, \
              testing::ThrowsMessage<weft::Error>(testing::HasSubstr(text)))

namespace weft::test {

// The text of an expression, and the function of the inputs x, y and z that it is.
#define OP(...)                                                                         \
  #__VA_ARGS__, [](const weft::test::Tensors& in) -> weft::Tensor {                     \
    [[maybe_unused]] const Tensor x = input(in, 0), y = input(in, 1), z = input(in, 2); \
    return __VA_ARGS__;                                                                 \
  }

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

inline Tensor input(const Tensors& all, size_t i) { return i < all.size() ? all[i] : Tensor(); }

struct Case {
  std::string name;
  Function function;
  Tensors inputs;   // Floats are f64.
  Tensor expected;  // Only for check_values.
};

// Every registered runtime that runs here, with and without fusion.
std::vector<Options> all_settings();
Options reference_options();
std::string describe(const Options& options);

// f64 elements from a formula of their row-major position, or seeded random ones.
Tensor generate(const Shape& shape, const std::function<double(int64_t)>& element);
Tensor sample(const Shape& shape, double low = -2, double high = 2);
Tensor doubles(const std::vector<double>& values, const Shape& shape);
Tensor doubles(const std::vector<double>& values);

// Equal shapes, and elements that differ by at most tolerance * (1 + |expected|). NaN equals NaN.
testing::AssertionResult near(const Tensor& actual, const Tensor& expected,
                              double tolerance = 1e-6);

// Each compiles all the cases into one program.
// In f32, against `expected`.
void check_values(const std::vector<Case>& cases, const Options& options);
// Reverse mode against central differences.
void check_gradients(const std::vector<Case>& cases, const Options& options);
// Forward mode, and second derivatives by both modes, against central differences.
void check_higher_derivatives(const std::vector<Case>& cases, const Options& options);
// vmap over all inputs and over each alone, and the gradient through it, against a loop over lanes.
void check_batching(const std::vector<Case>& cases, const Options& options);

}  // namespace weft::test
