#include "tests/core/checks.h"

#include <cmath>
#include <random>

#include "weft/backends/backend.h"
#include "weft/runtime/io/file.h"

namespace weft::test {
namespace {

constexpr double kStep = 1e-6, kDifferenceTolerance = 2e-6;

// For check_export.py: writes the program and its results, which it returns.
Tensors export_to(const std::string& folder, const std::string& text) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string name = std::string(test.test_suite_name()) + "." + test.name();
  std::ranges::replace(name, '/', '-');
  EXPECT_TRUE(write_file(folder + "/" + name + ".mlir", text).ok());
  const Tensors results =
      jit([&] { return ImportedProgram::parse(text)(Tensors()); }, reference_options())();
  save(folder + "/" + name + ".safetensors", results);
  return results;
}

// Pairs of tensors that must agree, collected while one program is traced.
class Comparisons {
 public:
  void add(const std::string& name, const Tensor& actual, const Tensor& expected) {
    names_.push_back(name);
    tensors_.insert(tensors_.end(), {actual, expected});
  }

  static void check(const std::vector<Case>& cases, const Options& options, double tolerance,
                    const std::function<void(const Case&, Comparisons&)>& compare) {
    Comparisons all;
    const auto program = jit(
        [&] {
          for (const Case& c : cases) {
            const Scope scope(c.name);
            compare(c, all);
          }
          return all.tensors_;
        },
        options);
    const char* folder =
        options.runtime == "reference" ? std::getenv("WEFT_TEST_EXPORT_TO") : nullptr;
    const Tensors results = folder ? export_to(folder, program.stablehlo()) : program();
    ASSERT_FALSE(results.empty());
    for (size_t i = 0; i < all.names_.size(); ++i) {
      EXPECT_TRUE(near(results[2 * i], results[2 * i + 1], tolerance))
          << all.names_[i] << " on " << describe(options);
    }
  }

 private:
  std::vector<std::string> names_;
  Tensors tensors_;
};

// The case as a scalar function of its float inputs, and a direction in which to move them.
struct Probe {
  explicit Probe(const Case& c) : of(c) {
    for (const Tensor& input : c.inputs) {
      if (!is_float(input.dtype())) continue;
      point.push_back(input);
      direction.push_back(sample(input.shape()));
    }
    const Tensor result = c.function(c.inputs);
    if (is_float(result.dtype()) && !point.empty()) weights = sample(result.shape());
  }

  bool is_differentiable() const { return weights.has_value(); }

  // Not linear, so that even a linear op has a second derivative to get wrong.
  Tensor loss(const Tensors& floats) const {
    Tensors inputs = of.inputs;
    auto next = floats.begin();
    for (Tensor& input : inputs) {
      if (is_float(input.dtype())) input = *next++;
    }
    return sum(sin(of.function(inputs) * 0.25) * weights);
  }

  Tensor along_direction(const Tensors& gradient) const {
    Tensor total = zeros({}, f64);
    for (size_t i = 0; i < gradient.size(); ++i) total += sum(gradient[i] * direction[i]);
    return total;
  }

  Tensor slope(const Function& f, const Tensors& at) const { return along_direction(grad(f)(at)); }

  Tensor difference(const Function& f) const {
    auto moved = [&](double step) {
      return f(tree_map([&](Tensor x, Tensor v) { return x + step * v; }, point, direction));
    };
    return (moved(kStep) - moved(-kStep)) / (2 * kStep);
  }

  const Case& of;
  Tensors point, direction;
  Tensor weights;
};

// Another lane's input: floats move a little, and integers change places.
Tensor variant(const Tensor& x) {
  return is_float(x.dtype()) ? x + sample(x.shape(), 0, 0.05) : flip(x);
}

void compare_lanes(const Case& c, const std::vector<bool>& is_mapped, const std::string& name,
                   Comparisons& all) {
  using Inputs = std::pair<Tensors, Tensors>;  // The mapped and the shared.
  Inputs inputs;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const Tensor& x = c.inputs[i];
    is_mapped[i] ? inputs.first.push_back(stack({x, variant(x)})) : inputs.second.push_back(x);
  }
  auto lane = [&](const Tensors& mapped, const Tensors& shared) {
    Tensors arguments;
    auto next_mapped = mapped.begin(), next_shared = shared.begin();
    for (const bool flag : is_mapped) arguments.push_back(flag ? *next_mapped++ : *next_shared++);
    return c.function(arguments);
  };
  auto batched = [&](const Inputs& x) {
    return vmap(lane, {.in_axes = {0, std::nullopt}})(x.first, x.second);
  };
  auto looped = [&](const Inputs& x) {
    auto at = [&](int i) {
      return lane(tree_map([&](Tensor t) { return t[i]; }, x.first), x.second);
    };
    return stack({at(0), at(1)});
  };
  const Tensor result = batched(inputs);
  all.add(name, result, looped(inputs));
  if (!Probe(c).is_differentiable()) return;
  const Tensor seed = sample(result.shape());
  const Tensors actual = leaves(vjp(batched, inputs).second(seed)),
                expected = leaves(vjp(looped, inputs).second(seed));
  for (size_t i = 0; i < actual.size(); ++i)
    all.add("the gradient of " + name, actual[i], expected[i]);
}

}  // namespace

std::vector<Options> all_settings() {
  std::vector<Options> settings = {reference_options()};
  for (const std::string& runtime : backend_names()) {
    if (runtime == "reference" || runtime == "gpu") continue;
    for (const bool fusion : {true, false})
      settings.push_back({.runtime = runtime, .fusion = fusion});
  }
  return settings;
}

Options reference_options() { return {.runtime = "reference"}; }

std::string describe(const Options& options) {
  return options.runtime + (options.fusion ? "" : " without fusion");
}

Tensor generate(const Shape& shape, const std::function<double(int64_t)>& element) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = element(i);
  return tensor(values, shape);
}

Tensor sample(const Shape& shape, double low, double high) {
  // Seeded by the test's name, so that a test sees the same numbers when it runs alone.
  static std::mt19937 engine;
  static const testing::TestInfo* seeded_for = nullptr;
  if (const auto* test = testing::UnitTest::GetInstance()->current_test_info();
      test != seeded_for) {
    engine.seed(std::hash<std::string>()(test->name()));
    seeded_for = test;
  }
  // Exact in f32, so that a formula in f64 sees the same inputs.
  return generate(shape, [&](int64_t) {
    return static_cast<float>(low + (high - low) * std::ldexp(engine(), -32));
  });
}

Tensor doubles(const std::vector<double>& values, const Shape& shape) {
  return tensor(values, shape);
}
Tensor doubles(const std::vector<double>& values) { return tensor(values); }

testing::AssertionResult near(const Tensor& actual, const Tensor& expected, double tolerance) {
  auto close = [&](double a, double e) {
    return a == e || (std::isnan(a) && std::isnan(e)) ||
           (std::isfinite(e) && std::abs(a - e) <= tolerance * (1 + std::abs(e)));
  };
  if (actual.shape() == expected.shape() &&
      std::ranges::equal(actual.to_vector<double>(), expected.to_vector<double>(), close)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "\n" << actual << "\nis not near\n" << expected;
}

void check_values(const std::vector<Case>& cases, const Options& options) {
  Comparisons::check(cases, options, 1e-5, [](const Case& c, Comparisons& all) {
    auto to_f32 = [](Tensor x) {
      return is_float(x.dtype()) ? tensor(x.to_vector<float>(), x.shape()) : x;
    };
    all.add(c.name, c.function(tree_map(to_f32, c.inputs)), c.expected);
  });
}

void check_gradients(const std::vector<Case>& cases, const Options& options) {
  Comparisons::check(cases, options, kDifferenceTolerance, [](const Case& c, Comparisons& all) {
    const Probe probe(c);
    if (!probe.is_differentiable()) return;
    const Function loss = [&](const Tensors& x) { return probe.loss(x); };
    all.add("grad of " + c.name, probe.slope(loss, probe.point), probe.difference(loss));
  });
}

void check_higher_derivatives(const std::vector<Case>& cases, const Options& options) {
  Comparisons::check(cases, options, kDifferenceTolerance, [](const Case& c, Comparisons& all) {
    const Probe probe(c);
    if (!probe.is_differentiable()) return;
    const Function loss = [&](const Tensors& x) { return probe.loss(x); };
    const Function reverse = [&](const Tensors& x) { return probe.slope(loss, x); };
    const Function forward = [&](const Tensors& x) { return jvp(loss, x, probe.direction).second; };
    const Tensor curvature = probe.difference(reverse);
    all.add("jvp of " + c.name, forward(probe.point), probe.difference(loss));
    all.add("grad of grad of " + c.name, probe.slope(reverse, probe.point), curvature);
    all.add("grad of jvp of " + c.name, probe.slope(forward, probe.point), curvature);
    all.add("jvp of grad of " + c.name, jvp(reverse, probe.point, probe.direction).second,
            curvature);
  });
}

void check_batching(const std::vector<Case>& cases, const Options& options) {
  Comparisons::check(cases, options, 1e-10, [](const Case& c, Comparisons& all) {
    const size_t count = c.inputs.size();
    if (count > 0) compare_lanes(c, std::vector(count, true), "vmap of " + c.name, all);
    for (size_t i = 0; count > 1 && i < count; ++i) {
      std::vector<bool> is_mapped(count);
      is_mapped[i] = true;
      compare_lanes(c, is_mapped, "vmap over input " + std::to_string(i) + " of " + c.name, all);
    }
  });
}

}  // namespace weft::test
