#include "weft/ir/import/parse.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "weft/ir/import/context.h"
#include "weft/ir/location.h"
#include "weft/ir/types.h"
#include "weft/runtime/base/status.h"

namespace weft::ir {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// The program as it prints, or why it is refused.
std::string outcome(const std::string& text) {
  static const auto context = make_context();
  const absl::StatusOr<OwningModule> module = parse_program(context.get(), text, "p.mlir");
  return module.ok() ? to_text(module->get()) : std::string(module.status().message());
}

// `body` starts on line 2. M is a matrix, V a vector, S a scalar, and I a scalar index.
std::string in_main(const std::string& body) {
  return absl::StrReplaceAll(
      "func.func @main(%m: M, %v: V, %s: S, %i: I) {\n" + body + "\nreturn\n}",
      {{"M", "tensor<2x3xf32>"},
       {"V", "tensor<3xf32>"},
       {"S", "tensor<f32>"},
       {"I", "tensor<i32>"}});
}

std::string repeated(const std::string& piece, int count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

TEST(Parse, TakesAliasesOfTypes) {
  const std::string main = "func.func @main(%x: !t) -> !t { return %x : !t }";
  for (const char* aliases :
       {"!t = tensor<3xf32>\n", "!e = f32\n!t = tensor<3x!e>\n", "!u = tensor<3xf32>\n!t = !u\n"}) {
    EXPECT_THAT(outcome(aliases + main), HasSubstr("-> tensor<3xf32>")) << aliases;
  }
  EXPECT_THAT(outcome(main), HasSubstr("undefined symbol alias id 't'"));
  EXPECT_THAT(outcome("!t = tuple<f32>\n" + main), HasSubstr("the type f32"));

  std::string doubling = "!t0 = f32\n";
  for (int i = 0; i < 40; ++i)
    absl::StrAppend(&doubling, "!t", i + 1, " = (!t", i, ") -> !t", i, "\n");
  EXPECT_THAT(outcome(doubling), HasSubstr("more parts than the limit"));
}

TEST(Parse, ReadsTextAsEditorsSaveIt) {
  const std::string clean = in_main("%0 = stablehlo.add %v, %v : V  // Sum.");
  ASSERT_THAT(outcome(clean), StartsWith("module"));
  const std::string crlf = absl::StrReplaceAll(clean, {{"\n", "\r\n"}});
  std::string little = "\xFF\xFE", big = "\xFE\xFF";
  for (char c : crlf) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& saved : {crlf, "\xEF\xBB\xBF" + clean, little, big}) {
    EXPECT_EQ(outcome(saved), outcome(clean));
  }
  EXPECT_EQ(outcome(absl::StrReplaceAll(clean, {{" ", "\u00A0"}})), outcome(clean));
  EXPECT_THAT(outcome("\n\u201Cmodule"),
              StartsWith("p.mlir:2: '\u201C' may stand only in a string"));
}

TEST(Parse, SaysWhatAnotherFormIsAndHowToExport) {
  EXPECT_THAT(outcome("HloModule jit_f\n\nENTRY main {}"),
              AllOf(StartsWith("p.mlir: this is HLO text"), HasSubstr(".as_text(")));
  EXPECT_THAT(outcome(std::string("ML\xEFR\x0D\0\x01", 7)), HasSubstr("this is MLIR bytecode"));
  EXPECT_THAT(outcome(std::string("\x1C\0\0\0ML\xEFR", 8)), HasSubstr("this is MLIR bytecode"));
  EXPECT_THAT(outcome("{ lambda ; a:f32[3]. let in (a,) }"), HasSubstr("this is a jaxpr"));
}

TEST(Parse, ReadsBooleansInHexAsBitsOrAsBytes) {
  const std::string printed =
      "dense<[" + repeated("true, false, false, false, ", 27) + "true, false, false, false]>";
  for (const std::string& digits : {repeated("11", 14), repeated("01000000", 28)}) {
    EXPECT_THAT(
        outcome(in_main("%0 = stablehlo.constant dense<\"0x" + digits + "\"> : tensor<112xi1>")),
        HasSubstr(printed));
  }
}

TEST(Parse, RefusesAllThatItLacksInOneMessage) {
  EXPECT_EQ(
      outcome(R"(func.func @main(%z: tensor<4xi2>, %d: tensor<?x3xf32>) {
  sdy.sharding_group %z group_id=0 : tensor<4xi2>
  %0 = stablehlo.einsum %z, config = "a->a" : (tensor<4xi2>) -> tensor<4xf80>
  %1 = "stablehlo.infeed"() : () -> tensor<!quant.uniform<i8:f32, 0.5>>
  %2 = stablehlo.custom_call @lapack_sgetrf() {mhlo.sharding = "{devices=[2]<=[2]}"} : () -> tensor<f32>
  %3 = stablehlo.outfeed %2, lower = true : tensor<f32> loc("jit(f)/a.b"("model.py":12:3))
  %4 = chlo.conj %z : tensor<4xi2> -> tensor<4xi2>
  // stablehlo.send %a
  return
})"),
      "weft does not support the type i2 at p.mlir:1, in chlo.conj at p.mlir:7; a dynamic "
      "shape at p.mlir:1; sdy.sharding_group at p.mlir:2; stablehlo.einsum at p.mlir:3; the type "
      "f80 in stablehlo.einsum at p.mlir:3; stablehlo.infeed at p.mlir:4; the type "
      "!quant.uniform<i8:f32, 0.5> in stablehlo.infeed at p.mlir:4; the custom call "
      "@lapack_sgetrf at p.mlir:5; a sharding in the form that JAX writes without Shardy "
      "(mhlo.sharding) at p.mlir:5; stablehlo.outfeed at model.py:12; chlo.conj at p.mlir:7");
  EXPECT_THAT(outcome(in_main("%0 = sdy.reshard %v <@mesh, [{}]> : V")),
              AllOf(StartsWith("p.mlir:2"), HasSubstr("'sdy.reshard' is not one that weft")));
  EXPECT_THAT(outcome(in_main("%0 = stablehlo.constant dense_resource<__elided__> : V")),
              HasSubstr("was left out"));
}

TEST(Parse, IgnoresWhatSaysNothingOnOneDevice) {
  EXPECT_THAT(outcome("sdy.mesh @empty_mesh = <[]> {stablehlo.mesh = {axes = []}}\n" + in_main(R"(
    %0 = sdy.sharding_constraint %v <@empty_mesh, [{?}]> : V
    %1 = "stablehlo.tanh"(%0) <{result_accuracy = #stablehlo.result_accuracy<ulps = 1>}> : (V) -> V
    %2 = stablehlo.abs %1 {my.note = #my.attribute<[1]>, mhlo.sharding = "{replicated}"} : V)")),
              StartsWith("module"));
}

TEST(Parse, RefusesWhatIsPastItsLimits) {
  EXPECT_THAT(outcome(repeated("[", 100'000)), HasSubstr("nest deeper than the limit of 200"));
  const auto with_type = [](const std::string& type) {
    return outcome("\nfunc.func @main(%x: " + type + ") { return }");
  };
  EXPECT_THAT(with_type("tensor<" + repeated("1x", 33) + "f32>"), HasSubstr("limit of 32"));
  EXPECT_THAT(with_type("tensor<4294967296x4294967296xf32>"),
              AllOf(HasSubstr("p.mlir:2"), HasSubstr("2^48")));
  std::string calls = "func.func @f0() { return }\n", aliases = "#l0 = loc(unknown)\n";
  for (int i = 1; i < 5000; ++i) {
    absl::StrAppend(&calls, "func.func @f", i, "() { call @f", i - 1, "() : () -> () return }\n");
    absl::StrAppend(&aliases, "#l", i, " = loc(\"n\"(#l", i - 1, "))\n");
  }
  EXPECT_THAT(outcome(calls), HasSubstr("calls nest deeper than the limit"));
  EXPECT_THAT(outcome(aliases), HasSubstr("locations nest deeper than the limit"));
  EXPECT_THAT(outcome("func.func @main() { call @main() : () -> () return }"),
              HasSubstr("@main calls itself"));
  EXPECT_THAT(outcome("func.func private @f()"), HasSubstr("@f needs a body"));
  EXPECT_THAT(outcome("func.func @main(%x: f32) { return }"), HasSubstr("the type f32"));
}

TEST(Verify, NamesTheLineAndTheBrokenRule) {
  const std::pair<const char*, const char*> cases[] = {
      {"stablehlo.add %m, %v : (M, V) -> M", "lacks the shape"},
      {"stablehlo.tanh %i : I", "floats"},
      {"stablehlo.compare LT, %s, %i : (S, I) -> tensor<i1>", "right operand"},
      {"stablehlo.clamp %i, %v, %s : (I, V, S) -> V", "element types"},
      {"stablehlo.reshape %m : (M) -> V", "number of elements"},
      {"stablehlo.bitcast_convert %v : (V) -> tensor<f64>", "must be 2"},
      {"stablehlo.iota dim = 1 : V", "no dimension 1"},
      {"stablehlo.broadcast_in_dim %v, dims = [0] : (V) -> M", "cannot stretch 3"},
      {"stablehlo.transpose %m, dims = [0, 0] : (M) -> M", "named twice"},
      {"stablehlo.reverse %v, dims = [-1] : V", "no dimension -1"},
      {"stablehlo.slice %v [1:4] : (V) -> V", "not a slice of 3"},
      {"stablehlo.slice %v [0:3:0] : (V) -> V", "not a slice of 3"},
      {"stablehlo.pad %v, %s, low = [-4], high = [0], interior = [0] : (V, S) -> V",
       "removes more"},
      {"stablehlo.pad %v, %s, low = [2], high = [0], interior = [9223372036854775807] : (V, S) -> "
       "V",
       "too large"},
      {"stablehlo.concatenate %m, %v, dim = 0 : (M, V) -> M", "may differ only"},
      {"stablehlo.dynamic_slice %m, %i, sizes = [2, 3] : (M, I) -> M", "one start index"},
      {"stablehlo.dynamic_update_slice %v, %m, %i : (V, M, I) -> V", "should have 1 entries"},
      {"stablehlo.dot_general %m, %v, contracting_dims = [0] x [0] : (M, V) -> V", "do not match"},
      {"stablehlo.convolution(%m, %m) dim_numbers = [b, f]x[i, o]->[b, f], window = {} "
       "{batch_group_count = 1, feature_group_count = 1} : (M, M) -> M",
       "do not make 1 feature"},
      {"stablehlo.reduce(%m init: %i) applies stablehlo.add across dimensions = [0] : (M, I) -> V",
       "initial values"},
      {R"("stablehlo.gather"(%v, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [0],
          start_index_map = [0]>, slice_sizes = array<i64: 4>}> : (V, I) -> tensor<4xf32>)",
       "cannot have sizes [4]"},
      {R"("stablehlo.scatter"(%v, %i, %v) <{scatter_dimension_numbers = #stablehlo.scatter<
          inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>}> ({
          ^bb(%a: S, %b: S): stablehlo.return %b : S }) : (V, I, V) -> V)",
       "the indices call for []"},
      {R"("stablehlo.case"(%i) ({ stablehlo.return %s : S }) : (I) -> V)", "region results"},
      {"stablehlo.while(%a = %s) : S cond { stablehlo.return %a : S } do { stablehlo.return %a : S "
       "}",
       "region results"},
      {"weft.scan() over (%v) {length = 2} : (V) -> V { ^bb(%x: S): stablehlo.return %x : S }",
       "first dimension is its length"},
      {R"(stablehlo.composite "c" %s {decomposition = @none} : (S) -> S)",
       "needs a function @none"},
  };
  for (const auto& [op, complaint] : cases) {
    EXPECT_THAT(outcome(in_main(std::string("%0 = ") + op)),
                AllOf(StartsWith("p.mlir:2: "), HasSubstr(complaint)));
  }
}

TEST(Location, ReadsJaxNameStacks) {
  const auto context = make_context();
  const OwningModule module = value_or_throw(parse_program(context.get(), R"mlir(
    func.func @main() { return loc("jit(f)/transpose(jvp(block3))/attention/jit(relu)/mul"(
                                   callsite("inner"("a.py":7:1 to :9) at "outer"("b.py":20:4)))) })mlir"));
  const Origin origin = origin_of(value_or_throw(main_function(*module)).front().back().getLoc());
  EXPECT_EQ(origin.scope, "block3/attention");
  EXPECT_EQ(origin.source(), "a.py:7");
  EXPECT_TRUE(origin.is_backward);
}

TEST(Location, NestsAnInlinedScopeInItsCallers) {
  const auto context = make_context();
  const mlir::Location inlined =
      mlir::CallSiteLoc::get(make_location(context.get(), "mlp", "b.cc", 2),
                             make_location(context.get(), "x/y", "a.cc", 1));
  EXPECT_EQ(origin_of(inlined).scope, "x/y/mlp");
  EXPECT_FALSE(origin_of(inlined).is_backward);
  const Origin backward = origin_of(backward_location(inlined));
  EXPECT_EQ(backward.scope, "x/y/mlp");
  EXPECT_EQ(backward.source(), "b.cc:2");
  EXPECT_TRUE(backward.is_backward);
}

TEST(Types, ArraysSurviveAsAttributes) {
  const auto context = make_context();
  for (DType dtype : kAllDTypes) {
    for (int period : {1, 3}) {  // A splat, and not.
      const Array array = value_or_throw(Array::allocate({dtype, {3, 5}}));
      const int64_t bytes = array.type().byte_size();
      for (int64_t i = 0; i < bytes; ++i) array.data()[i] = std::byte(i % period == 0);
      const Array again = value_or_throw(to_array(to_attribute(context.get(), array)));
      ASSERT_EQ(again.type(), array.type());
      EXPECT_TRUE(std::equal(array.data(), array.data() + bytes, again.data()));
    }
  }
}

}  // namespace
}  // namespace weft::ir
