// What a new library call or back end relies on.

#include "gmock/gmock.h"

#include "weft/backends/driver/compiler.h"
#include "weft/ir/import/context.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/calls/registry.h"

namespace weft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<float> run(const std::string& text, const std::string& runtime, std::vector<float> x) {
  Source source(text, "p.mlir");
  const auto executable = compile(source.module().value(), {.runtime = runtime}).value();
  Array argument = Array::copy_of(executable->signature().arguments[0].type, x.data()).value();
  const Array result = executable->call({&argument, 1}).value()[0];
  return {result.elements<float>().begin(), result.elements<float>().end()};
}

TEST(Calls, HaveAttributesLayoutsAndAliases) {
  const auto bind = [](const Step&, const Step::Call& call, Device*) {
    const int64_t step = call.attribute<int64_t>("step").value();
    EXPECT_THAT(call.types[0].shape, ElementsAre(3, 2));
    return Handler{[step](const Handler::Frame& frame) {
      for (int i = 0; i < 6; ++i) static_cast<float*>(frame.buffers[1])[i] += i * step;
      return absl::OkStatus();
    }};
  };
  ASSERT_TRUE(register_call(Platform::host, "add_positions", bind).ok());
  for (const char* runtime : {"reference", "thunk", "compiled", "gpu-sim"}) {
    EXPECT_THAT(run(R"(!T = tensor<2x3xf32>
      func.func @main(%x: !T) -> !T {
        %0 = stablehlo.custom_call @add_positions(%x) {mhlo.backend_config = {step = 200 : ui8},
          operand_layouts = [dense<[0, 1]> : tensor<2xindex>],
          result_layouts = [dense<[0, 1]> : tensor<2xindex>],
          output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [],
            operand_index = 0, operand_tuple_indices = []>]} : (!T) -> !T
        %1 = stablehlo.add %0, %x : !T
        return %1 : !T
      })",
                    runtime, {1, 2, 3, 4, 5, 6}),
                ElementsAre(2, 404, 806, 208, 610, 1012))
        << runtime;
  }
}

TEST(Calls, WithEffectsRunInOrderThoughNothingReadsThem) {
  static std::vector<float> seen;
  const auto bind = [](const Step&, const Step::Call&, Device*) {
    return Handler{[](const Handler::Frame& frame) {
      seen.push_back(*static_cast<float*>(frame.buffers[1]));
      return absl::OkStatus();
    }};
  };
  ASSERT_TRUE(register_call(Platform::host, "note", bind).ok());
  for (const char* runtime : {"reference", "thunk", "compiled", "gpu-sim"}) {
    seen.clear();
    run(R"(!T = tensor<f32>
      func.func @main(%x: !T) -> !T {
        %t = stablehlo.create_token : !stablehlo.token
        %y = stablehlo.negate %x : !T
        %u = stablehlo.custom_call @note(%t, %y) {has_side_effect = true} : (!stablehlo.token, !T) -> !stablehlo.token
        %v = stablehlo.after_all %t, %u : !stablehlo.token
        stablehlo.custom_call @note(%v, %x) {has_side_effect = true} : (!stablehlo.token, !T) -> ()
        return %x : !T
      })",
        runtime, {3});
    EXPECT_THAT(seen, ElementsAre(-3, 3)) << runtime;
  }
}

TEST(Target, GetsWholeTheOpsThatItAccepts) {
  const auto optimized = [](Target target) {
    const auto context = ir::make_context();
    const auto module = ir::parse_program(context.get(), R"(!M = tensor<8x8xf32>
      func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<3x4x4xf32>, %h: tensor<8x8xbf16>)
          -> (tensor<1x6x2xf32>, !M) {
        %c = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
          {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
          : (tensor<1x8x4xf32>, tensor<3x4x4xf32>) -> tensor<1x6x4xf32>
        %best, %at = chlo.top_k(%c, k = 2) : tensor<1x6x4xf32> -> (tensor<1x6x2xf32>, tensor<1x6x2xi32>)
        %d = stablehlo.dot_general %h, %h, contracting_dims = [1] x [1] : (tensor<8x8xbf16>, tensor<8x8xbf16>) -> !M
        return %best, %d : tensor<1x6x2xf32>, !M
      })",
                                          "p.mlir")
                            .value();
    EXPECT_EQ((PassRunner{{}, target}).run(*module, Phase::optimize), absl::OkStatus());
    return ir::to_text(*module);
  };
  const std::string expanded = optimized({});
  const std::string whole = optimized({.accepts = [](mlir::Operation*) { return true; }});
  for (const char* op :
       {"stablehlo.convolution", "chlo.top_k", "xbf16>, tensor<8x8xbf16>) -> tensor<8x8xf32>"}) {
    EXPECT_THAT(whole, HasSubstr(op));
    EXPECT_THAT(expanded, Not(HasSubstr(op)));
  }
}

}  // namespace
}  // namespace weft
