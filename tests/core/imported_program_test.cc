// StableHLO in and out. programs.mlir has the forms of ops that the C++ API never emits.

#include <cmath>
#include <regex>

#include "tests/core/checks.h"
#include "tests/scratch_folder.h"
#include "weft/runtime/io/file.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Each public function of the file, with its results joined into one.
std::vector<Case> cases() {
  const std::string text = read_file("tests/core/programs.mlir").value();
  const std::regex header(R"(func\.func @(\w+))");
  std::vector<Case> all;
  for (std::sregex_iterator match(text.begin(), text.end(), header), end; match != end; ++match) {
    const auto program = ImportedProgram::parse(std::string(text).replace(match->position(1),
                                                                          match->length(1), "main"))
                             .with_op_derivatives();
    Tensors inputs;
    for (const auto& [dtype, shape] : program.parameters()) {
      // Some indices repeat, and some are out of range.
      inputs.push_back(is_float(dtype) ? sample(shape, 0.1, 0.9)
                                       : tensor(sample(shape, -1.5, 4.5).to_vector<int>(), shape));
    }
    auto joined = [program](const Tensors& in) {
      return concatenate(tree_map([](Tensor y) { return flatten(y); }, program(in)));
    };
    all.push_back({match->str(1), joined, inputs});
  }
  return all;
}

TEST(ImportedProgramTest, Gradients) {
  check_gradients(cases(), reference_options());
  check_gradients(cases(), default_options());
}

TEST(ImportedProgramTest, HigherDerivatives) {
  check_higher_derivatives(cases(), reference_options());
}

TEST(ImportedProgramTest, Batching) { check_batching(cases(), reference_options()); }

TEST(ImportedProgramTest, AnExportedFunctionLoadsAgain) {
  const Tensor captured = tensor({1.f, 2.f});
  const auto f = jit([&](Tensor x, Tensor scale) {
    auto power = [&](Tensor v) {
      return sum(
          scan([&](Tensor c, Tensor e) { return std::pair(c * v, c * e); }, v, captured).second);
    };
    auto bounded = [](Tensor v) {
      return while_loop([](Tensor c) { return c < 9; }, [&](Tensor c) { return c * v; }, v,
                        {.max_steps = 3});
    };
    return std::pair(vmap(grad(power))(x) * scale, grad(bounded)(x[1]));
  });
  const Tensor x = tensor({2.f, 3.f});
  const std::string text = f.stablehlo(x, 1.0);
  EXPECT_THAT(text, Not(HasSubstr(" weft.")));

  const ScratchFolder folder;
  const auto program = ImportedProgram::load(folder.write("f.mlir", text)).with_op_derivatives();
  const Tensors results = program(x, 10);
  EXPECT_THAT(results[0].data<float>(), ElementsAre(90, 130));  // Of v + 2 v^2.
  EXPECT_EQ(results[1].item<float>(), 6);
  EXPECT_THAT(grad([&](Tensor v) { return sum(program(v, 10)[0]); })(x).data<float>(),
              ElementsAre(40, 40));
  EXPECT_ERROR(program(x), "takes 2 arguments, but was given 1");
  EXPECT_ERROR(program(ones({3}), 1), "argument 0 is f32[3], but must be f32[2]");
  EXPECT_ERROR(ImportedProgram::load(folder / "absent.mlir"), "absent.mlir");
  EXPECT_ERROR(ImportedProgram::parse("module {}"), "no function @main");
}

// As JAX exports x * stop_gradient(x), and its VJP, which leaves out the unused argument.
constexpr char kStopped[] = R"(func.func @main(%x: tensor<f32>, %n: tensor<i32>) -> tensor<f32> {
  %0 = stablehlo.multiply %x, %x : tensor<f32>
  return %0 : tensor<f32>
})";
constexpr char kStoppedVjp[] = R"mlir(func.func @main(%x: tensor<f32> loc("args_and_out_cts[0]"),
    %cotangent: tensor<f32> loc("args_and_out_cts[2]")) -> (tensor<f32>, tensor<i1>) {
  %0 = stablehlo.multiply %cotangent, %x : tensor<f32>
  %none = stablehlo.constant dense<false> : tensor<i1>
  return %0, %none : tensor<f32>, tensor<i1>
})mlir";

TEST(ImportedProgramTest, ItsDerivativeIsTheOneThatItIsGiven) {
  const auto of = [](const ImportedProgram& program) {
    return [program](Tensor x) { return program(x, 1)[0]; };
  };
  const auto program = ImportedProgram::parse(kStopped);
  EXPECT_ERROR(grad(of(program))(3.0), "Give it jax.export's vjp() by with_vjp");
  EXPECT_ERROR(jvp(of(program), scalar(3.0), scalar(1.0)), "with_vjp");
  EXPECT_EQ(grad([&](Tensor w) { return w * of(program)(scalar(3.0)); })(1.0).item<float>(), 9);
  EXPECT_EQ(grad(of(program.with_op_derivatives()))(3.0).item<float>(), 6);

  const auto stopped = of(program.with_vjp(ImportedProgram::parse(kStoppedVjp)));
  EXPECT_THAT(vmap(grad(stopped))(tensor({3.f, 4.f})).data<float>(), ElementsAre(3, 4));
  EXPECT_EQ(jvp(stopped, scalar(3.0), scalar(2.0)).second.item<float>(), 6);
  EXPECT_ERROR(grad(grad(stopped))(3.0), "with_vjp");
  EXPECT_ERROR(program.with_vjp(program), "the VJP gives 1 cotangents, but the program takes 2");
}

TEST(ImportedProgramTest, AnExportedLoopThatPassesItsLimitGivesNoPlausibleResult) {
  const auto double_up = jit([](Tensor x) {
    const auto [value, steps] =
        while_loop([](std::pair<Tensor, Tensor> c) { return c.first < 100; },
                   [](std::pair<Tensor, Tensor> c) { return std::pair(c.first * 2, c.second + 1); },
                   std::pair(x, scalar(0, i32)), {.max_steps = 3});
    return std::pair(value, steps);
  });
  const auto program = ImportedProgram::parse(double_up.stablehlo(scalar(1.0, f32)));
  EXPECT_EQ(program(20.0)[0].item<float>(), 160);
  EXPECT_EQ(program(20.0)[1].item<int>(), 3);
  EXPECT_TRUE(std::isnan(program(1.0)[0].item<float>()));
  EXPECT_EQ(program(1.0)[1].item<int>(), std::numeric_limits<int>::min());
}

}  // namespace
}  // namespace weft::test
