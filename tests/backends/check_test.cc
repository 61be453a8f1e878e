#include "weft/backends/driver/check.h"

#include <cmath>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "weft/backends/backend.h"
#include "weft/ir/builder.h"
#include "weft/ir/import/context.h"
#include "weft/ir/import/parse.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// The thunk runtime, except that its kernels take a sine for a cosine.
class FaultyBackend : public Backend {
  absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options,
                                                      Dump& dump) const override {
    const Backend* sound = *find_backend("thunk");
    const ir::OwningModule wrong = module.clone();
    wrong.get().walk([](stablehlo::CosineOp op) {
      op.replaceAllUsesWith(ir::Builder(op).unary<stablehlo::SineOp>(op.getOperand()));
    });
    WEFT_RETURN_IF_ERROR(sound->compile(module, options, dump).status());
    return sound->compile(*wrong, options, dump);
  }
};

Array vector_of(std::vector<float> elements) {
  return value_or_throw(Array::copy_of({f32, {std::ssize(elements)}}, elements.data()));
}

std::string check(const std::string& text, const Array& argument, const Options& options) {
  const auto context = ir::make_context();
  const auto module = value_or_throw(ir::parse_program(context.get(), text));
  return std::string(check_against_reference(*module, {&argument, 1}, {&options, 1}).message());
}

TEST(Difference, KnowsNanInfinityAndTheSignOfZero) {
  const Array x = vector_of({NAN, INFINITY, 0, 1});
  EXPECT_FALSE(difference(x, vector_of({-NAN, INFINITY, 0, 1})));
  EXPECT_EQ(difference(x, vector_of({NAN, INFINITY, -0.0, 2})),
            "differs in 2 of 4 elements; at [2] it is 0, not -0");
  EXPECT_FALSE(difference(x, vector_of({NAN, INFINITY, -0.0, 1.5}), {.absolute = 0.5}));
  EXPECT_TRUE(difference(x, vector_of({1, INFINITY, 0, 1}), {.absolute = 1e30}));
  EXPECT_TRUE(difference(x, vector_of({NAN, -INFINITY, 0, 1}), {.relative = 1}));
}

TEST(Check, NamesTheFirstKernelThatDiffers) {
  static const absl::Status registered =
      register_backend("faulty", std::make_unique<FaultyBackend>());
  ASSERT_TRUE(registered.ok());
  const std::string program = R"mlir(func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
    %0 = stablehlo.tanh %x : tensor<3xf32>
    %1 = stablehlo.cosine %0 : tensor<3xf32> loc("jit(f)/block/cos"("model.py":12:1))
    %2 = stablehlo.exponential %1 : tensor<3xf32>
    return %2 : tensor<3xf32>
  })mlir";
  const Array x = vector_of({0, 1, 2});
  EXPECT_EQ(check(program, x, {.runtime = "thunk"}), "");
  EXPECT_THAT(
      check(program, x, {.runtime = "faulty", .fusion = false}),
      AllOf(HasSubstr("--runtime=faulty --nofusion"), HasSubstr("result0 differs in 3 of 3"),
            HasSubstr("fusion 2 in block from model.py:12"), HasSubstr("stablehlo.cosine"),
            Not(HasSubstr("stablehlo.exponential"))));
}

TEST(Check, AllowsForSumsThatCancel) {
  std::vector<float> elements(1000);
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = 5 + std::sin(i);
  EXPECT_EQ(check(R"(func.func @main(%x: tensor<1000xf32>) -> tensor<f32> {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %mirror = stablehlo.reverse %x, dims = [0] : tensor<1000xf32>
    %logarithm = stablehlo.log %mirror : tensor<1000xf32>
    %again = stablehlo.exponential %logarithm : tensor<1000xf32>
    %rest = stablehlo.subtract %x, %again : tensor<1000xf32>
    %sum = stablehlo.reduce(%rest init: %zero) applies stablehlo.add across dimensions = [0]
        : (tensor<1000xf32>, tensor<f32>) -> tensor<f32>
    return %sum : tensor<f32>
  })",
                  vector_of(elements), {}),
            "");
}

}  // namespace
}  // namespace weft
