// Custom kernels, against the same functions made of weft's ops.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cmath>

namespace weft {
namespace {

using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

auto fails_with(const std::string& text) { return ThrowsMessage<Error>(HasSubstr(text)); }

// {a sin b, a + b}. It clears its outputs first, which shows if they overlap its inputs.
void mix(plugin::Inputs in, plugin::Outputs out) {
  for (const auto& output : out) std::ranges::fill(output.elements<float>(), 0);
  const auto a = in[0].elements<float>(), b = in[1].elements<float>();
  for (size_t i = 0; i < a.size(); ++i) {
    out[0].elements<float>()[i] = a[i] * std::sin(b[i]);
    out[1].elements<float>()[i] = a[i] + b[i];
  }
}

void mix_gradient(plugin::Inputs in, plugin::Outputs out) {
  const auto a = in[0].elements<float>(), b = in[1].elements<float>();
  const auto first = in[4].elements<float>(), second = in[5].elements<float>();
  for (size_t i = 0; i < a.size(); ++i) {
    out[0].elements<float>()[i] = first[i] * std::sin(b[i]) + second[i];
    out[1].elements<float>()[i] = first[i] * a[i] * std::cos(b[i]) + second[i];
  }
}

using Pair = std::pair<Tensor, Tensor>;

Pair by_kernel(const Pair& p) {
  const Shape& shape = p.first.shape();
  const auto results = custom_call("mix", {p.first, p.second}, {{f32, shape}, {f32, shape}});
  return {results[0], results[1]};
}

Pair by_ops(const Pair& p) { return {p.first * sin(p.second), p.first + p.second}; }

class CustomKernel : public testing::Test {
 protected:
  static void SetUpTestSuite() { plugin::add_kernel("mix", mix, mix_gradient); }

  // `program` takes one of the two forms, and a tensor.
  template <typename Program>
  void expect_agreement(Program program) {
    const auto run = [&](auto form, const char* runtime) {
      const auto with_form = [&](Tensor x) { return program(form, x); };
      return jit(with_form, Options{.runtime = runtime})(x).template to_vector<float>();
    };
    const std::vector<float> expected = run(by_ops, "reference");
    for (const char* runtime : {"reference", "thunk", "compiled", "gpu-sim"}) {
      EXPECT_THAT(run(by_kernel, runtime), Pointwise(FloatNear(1e-4), expected)) << runtime;
    }
  }

  const Tensor x = linspace(0.1, 1, 64);
};

TEST_F(CustomKernel, HasAGradientThroughALoop) {
  expect_agreement([](auto form, Tensor x) {
    return grad([&](Tensor x) {
      return sum(fori_loop(0, 4, [&](Tensor, Pair p) { return form(p); }, Pair(x, x / 2)).first);
    })(x);
  });
}

TEST_F(CustomKernel, RunsInLoopsWhoseLanesStopApart) {
  expect_agreement([](auto form, Tensor x) {
    return vmap([&](Tensor lane) {
      const auto goes_on = [](Pair p) { return p.second < 3; };
      const auto step = [&](Pair p) { return Pair(p.first, form(p).second); };
      return while_loop(goes_on, step, Pair(lane, lane)).second;
    })(x);
  });
}

TEST_F(CustomKernel, RunsOnSeveralDevices) {
  const auto kernel = [](Tensor x) { return by_kernel({x, x}).second; };
  const auto sharded = [&](Tensor x) { return kernel(shard(x)); };
  const std::vector<float> twice = (x + x).to_vector<float>();
  EXPECT_EQ(jit(sharded, Options{.devices = 2})(x).to_vector<float>(), twice);
  EXPECT_EQ(jit(pmap(kernel), Options{.devices = 2})(reshape(x, {2, 32})).to_vector<float>(),
            twice);
}

TEST_F(CustomKernel, RunsOutsideJitAndInJaxPrograms) {
  const auto program = [](const std::string& attributes) {
    return ImportedProgram::parse(R"(!T = tensor<64xf32>
      func.func @main(%x: !T) -> !T {
        %0:2 = stablehlo.custom_call @mix(%x, %x) {)" +
                                  attributes + R"(} : (!T, !T) -> (!T, !T)
        return %0#1 : !T
      })");
  };
  const std::vector<float> twice = (x + x).to_vector<float>();
  EXPECT_EQ(by_kernel({x, x}).second.to_vector<float>(), twice);
  EXPECT_EQ(
      program("backend_config = \"\", mhlo.backend_config = {}, "
              "result_layouts = [dense<0> : tensor<1xindex>, dense<0> : tensor<1xindex>]")(x)[0]
          .to_vector<float>(),
      twice);
  const auto aliasing = program(R"(output_operand_aliases = [#stablehlo.output_operand_alias<
      output_tuple_indices = [1], operand_index = 0, operand_tuple_indices = []>])");
  EXPECT_EQ(aliasing(x)[0].to_vector<float>(), twice);
  EXPECT_THAT([&] { (void)program("mhlo.backend_config = {eps = 1.0}")(x); },
              fails_with("has attributes"));
  EXPECT_THAT([&] { program("operand_layouts = [dense<[0, 1]> : tensor<2xindex>]"); },
              fails_with("a layout for each tensor"));
}

TEST_F(CustomKernel, MistakesAreErrors) {
  const auto total = [](Tensor x) { return sum(by_kernel({x, x}).first); };
  EXPECT_THAT([&] { by_kernel({astype(x, f64), x}); },
              fails_with("the kernel mix: takes f32, not f64"));
  EXPECT_THAT([&] { return custom_call("mixx", {x}, {{f32, {}}}); },
              fails_with("did you mean mix?"));
  EXPECT_THAT([&] { return hessian(total)(x); }, fails_with("mix_gradient has no gradient"));
  EXPECT_THAT([&] { plugin::add_kernel("mix", mix); }, fails_with("is taken"));
}

}  // namespace
}  // namespace weft
