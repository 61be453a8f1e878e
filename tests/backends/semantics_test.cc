// The corners of each op, on every runtime. The values follow from the specification and from
// docs/stablehlo.md; those of the convolutions and random bits are XLA's.

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"
#include "mlir/AsmParser/AsmParser.h"

#include "weft/backends/driver/check.h"
#include "weft/backends/driver/compiler.h"
#include "weft/ir/import/context.h"
#include "weft/ir/import/parse.h"
#include "weft/ir/types.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

// Tensors are written "TYPE ELEMENTS". The op takes them as %0, %1, ..., and is given its function
// type unless it has a colon at its end, in which case it takes the result's.
struct Case {
  std::string op;
  std::vector<std::string> operands, results;
};

const std::string kAdd = R"(({^bb(%a: tensor<i32>, %b: tensor<i32>):
  %c = stablehlo.add %a, %b : tensor<i32>
  stablehlo.return %c : tensor<i32>}))";
const std::string kState = "2xui64 [123456789012, 18446744073709551615]";
const std::string kImages =
    "2x2x3xf32 [[[0., 1., 2.], [3., 4., 5.]], [[6., 7., 8.], [9., 10., 11.]]]";

const Case kCases[] = {
    {"stablehlo.divide %0, %1",
     {"4xi32 [7, -7, 5, -2147483648]", "4xi32 [2, 2, 0, -1]"},
     {"4xi32 [3, -3, -1, -2147483648]"}},
    {"stablehlo.divide %0, %1", {"2xui8 [200, 9]", "2xui8 [255, 0]"}, {"2xui8 [0, 255]"}},
    {"stablehlo.remainder %0, %1",
     {"3xi64 [-7, 5, -9223372036854775808]", "3xi64 [2, 0, -1]"},
     {"3xi64 [-1, 5, 0]"}},
    {"stablehlo.remainder %0, %1",
     {"3xf32 [-7.5, -4., 1.]", "3xf32 [2., 2., 0.]"},
     {"3xf32 [-1.5, -0., NAN]"}},
    {"stablehlo.power %0, %1",
     {"6xi32 [3, -1, 1, 2, 0, 2]", "6xi32 [21, -3, -2, -1, 0, 64]"},
     {"6xi32 [1870418611, -1, 1, 0, 1, 0]"}},
    {"stablehlo.shift_left %0, %1", {"3xi8 [3, 1, 1]", "3xi8 [7, 8, -1]"}, {"3xi8 [-128, 0, 0]"}},
    {"stablehlo.shift_right_logical %0, %1",
     {"2xi16 [-1, -1]", "2xi16 [15, 16]"},
     {"2xi16 [1, 0]"}},
    {"stablehlo.shift_right_arithmetic %0, %1",
     {"3xui8 [128, 128, 127]", "3xui8 [1, 200, 8]"},
     {"3xui8 [192, 255, 0]"}},
    {"stablehlo.count_leading_zeros %0", {"3xi16 [0, 1, -1]"}, {"3xi16 [16, 15, 0]"}},
    {"chlo.mulhi %0, %1", {"2xi64 [-1, 4611686018427387904]", "2xi64 [1, -8]"}, {"2xi64 [-1, -2]"}},
    {"stablehlo.add %0, %1", {"2xi1 [true, false]", "2xi1 [true, false]"}, {"2xi1 [true, false]"}},
    {"stablehlo.maximum %0, %1",
     {"4xf32 [NAN, 1., -0., 0.]", "4xf32 [1., NAN, 0., -0.]"},
     {"4xf32 [NAN, NAN, 0., 0.]"}},
    {"stablehlo.minimum %0, %1",
     {"4xf32 [NAN, 1., -0., 0.]", "4xf32 [1., NAN, 0., -0.]"},
     {"4xf32 [NAN, NAN, -0., -0.]"}},
    {"stablehlo.cosine %0", {"2xf32 [0., 3.14159265]"}, {"2xf32 [1., -1.]"}},
    {"stablehlo.cosine %0", {"2xf64 [0., 3.141592653589793]"}, {"2xf64 [1., -1.]"}},
    {"stablehlo.power %0, %1",
     {"6xf32 [2., 10., -2., 0., 1., -8.]", "6xf32 [10., 7., 3., 0., NAN, 0.5]"},
     {"6xf32 [1024., 1.0e7, -8., 1., 1., NAN]"}},
    // The products are 1 - 2^-46, 1 - 2^-104 and 1 - 2^-14, which alone would round to 1.
    {"stablehlo.fma %0, %1, %2 :",
     {"2xf32 [0x3F800001, INF]", "2xf32 [0x3F7FFFFE, 0.]", "2xf32 [-1., 1.]"},
     {"2xf32 [0xA8800000, NAN]"}},
    {"stablehlo.fma %0, %1, %2 :",
     {"f64 0x3FF0000000000001", "f64 0x3FEFFFFFFFFFFFFE", "f64 -1."},
     {"f64 0xB970000000000000"}},
    {"stablehlo.fma %0, %1, %2 :",
     {"1xbf16 0x3F81", "1xbf16 0x3F7E", "1xbf16 -1."},
     {"1xbf16 0xB880"}},
    {"stablehlo.exp2 %0 :",
     {"6xf32 [0., 10., -126., 128., 0xFF800000, NAN]"},
     {"6xf32 [1., 1024., 0x00800000, INF, 0., NAN]"}},
    {"stablehlo.log2 %0 :",
     {"6xf32 [1., 1024., 0.125, 0., -1., INF]"},
     {"6xf32 [0., 10., -3., 0xFF800000, NAN, INF]"}},
    {"stablehlo.custom_call @cpu_lgamma_ffi(%0)", {"2xf32 [0., INF]"}, {"2xf32 INF"}},
    {"stablehlo.custom_call @LayoutConstraint(%0)", {"2xi32 [4, 5]"}, {"2xi32 [4, 5]"}},
    {R"(chlo.scan(%0) inits (%1) dimension=1 attributes {is_associative = true, is_reverse = true} {
        ^bb(%a: tensor<2xi32>, %b: tensor<2xi32>):
          %c = stablehlo.add %a, %b : tensor<2xi32>
          stablehlo.return %c, %c : tensor<2xi32>, tensor<2xi32>})",
     {"2x3xi32 [[1, 2, 3], [4, 5, 6]]", "2xi32 [0, 100]"},
     {"2x3xi32 [[6, 5, 3], [115, 111, 106]]", "2xi32 [6, 115]"}},
    {R"(chlo.scan(%0) inits (%1) dimension=0 {
        ^bb(%a: tensor<i32>, %b: tensor<i32>):
          %c = stablehlo.subtract %a, %b : tensor<i32>
          stablehlo.return %b, %c : tensor<i32>, tensor<i32>})",
     {"3xi32 [1, 2, 7]", "i32 10"},
     {"3xi32 [10, -9, 11]", "i32 -4"}},
    {"stablehlo.sign %0", {"4xf32 [-0., NAN, -3., INF]"}, {"4xf32 [-0., NAN, -1., 1.]"}},
    {"stablehlo.round_nearest_afz %0",
     {"4xf32 [2.5, -0.5, 0.49999997, -0.25]"},
     {"4xf32 [3., -1., 0., -0.]"}},
    {"stablehlo.round_nearest_even %0", {"3xf32 [2.5, -0.5, 3.5]"}, {"3xf32 [2., -0., 4.]"}},
    {"stablehlo.multiply %0, %1",
     {"2xf32 [1.0e-30, 1.0e-40]", "2xf32 [1.0e-10, 1.0e30]"},
     {"2xf32 0."}},
    {"stablehlo.convert %0",
     {"5xf32 [NAN, INF, -1.0e9, -1.9, 127.9]"},
     {"5xi8 [0, 127, -128, -1, 127]"}},
    {"stablehlo.convert %0",
     {"3xf32 [-1., 4294967296., 4294967040.]"},
     {"3xui32 [0, 4294967295, 4294967040]"}},
    {"stablehlo.convert %0", {"3xf32 [NAN, -0., 0.5]"}, {"3xi1 [true, false, true]"}},
    {"stablehlo.convert %0", {"2xi32 [256, 0]"}, {"2xi1 [true, false]"}},
    {"stablehlo.convert %0", {"1xi64 1152921573326323713"}, {"1xf32 0x5D800001"}},
    {"stablehlo.convert %0", {"3xf32 [257., 259., NAN]"}, {"3xbf16 [256., 260., 0x7FC0]"}},
    {"stablehlo.convert %0", {"3xf32 [65520., 2049., 6.0e-8]"}, {"3xf16 [0x7C00, 2048., 0x0001]"}},
    {"stablehlo.convert %0", {"1xf64 2049.0000001"}, {"1xf16 2050."}},
    {"stablehlo.compare LT, %0, %1, TOTALORDER",
     {"4xf32 [-0., INF, 0xFFC00000, -1.]", "4xf32 [0., NAN, 0xFF800000, -2.]"},
     {"4xi1 [true, true, true, false]"}},
    {"stablehlo.compare NE, %0, %0", {"2xf32 [NAN, 1.]"}, {"2xi1 [true, false]"}},
    {"stablehlo.reduce_precision %0, format = e5m2 :",
     {"5xf32 [1.125, 1.375, 62000., -3.0e-5, NAN]"},
     {"5xf32 [1., 1.5, INF, -0., NAN]"}},
    {"chlo.next_after %0, %1",
     {"4xf32 [0., 1., INF, -1.]", "4xf32 [-1., 2., 0., -1.]"},
     {"4xf32 [0x80000001, 0x3F800001, 0x7F7FFFFF, -1.]"}},
    {"stablehlo.bitcast_convert %0", {"f32 1."}, {"4xui8 [0, 0, 128, 63]"}},
    {"stablehlo.bitcast_convert %0", {"1x2xi16 [[-2, 1]]"}, {"1xui32 131070"}},
    {"stablehlo.pad %0, %1, low = [-1], high = [1], interior = [1]",
     {"3xi32 [1, 2, 3]", "i32 9"},
     {"5xi32 [9, 2, 9, 3, 9]"}},
    {"stablehlo.dynamic_slice %0, %1, sizes = [2]",
     {"3xi32 [1, 2, 3]", "ui64 18446744073709551615"},
     {"2xi32 [2, 3]"}},
    {"stablehlo.dynamic_update_slice %0, %1, %2",
     {"3xi32 [1, 2, 3]", "2xi32 [8, 9]", "i8 -128"},
     {"3xi32 [8, 9, 3]"}},
    {R"("stablehlo.gather"(%0, %1) <{slice_sizes = array<i64: 1, 2>, dimension_numbers =
        #stablehlo.gather<offset_dims = [0], operand_batching_dims = [0],
        start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>}>)",
     {"2x3xi32 [[1, 2, 3], [4, 5, 6]]", "2xi64 [4294967296, -1]"},
     {"2x2xi32 [[2, 4], [3, 5]]"}},
    {R"("stablehlo.scatter"(%0, %1, %2) <{scatter_dimension_numbers = #stablehlo.scatter<
        update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}>)" +
         kAdd,
     {"3xi32 0", "4xi32 [1, 2, -1, 0]", "4x2xi32 [[1, 2], [100, 200], [300, 400], [10, 20]]"},
     {"3xi32 [10, 21, 2]"}},
    {"stablehlo.reduce(%0 init: %1) applies stablehlo.add across dimensions = [0]",
     {"1000xbf16 1.", "bf16 0."},
     {"bf16 1000."}},
    {"stablehlo.dot_general %0, %0, contracting_dims = [0] x [0]", {"4096xf16 1."}, {"f16 4096."}},
    {"stablehlo.dot_general %0, %0, contracting_dims = [0] x [0]", {"2xi8 -128"}, {"i32 32768"}},
    {"stablehlo.dot_general %0, %0, contracting_dims = [0] x [0]", {"256xi1 true"}, {"i1 true"}},
    {R"("stablehlo.reduce_window"(%0, %1) <{window_dimensions = array<i64: 2>, base_dilations =
        array<i64: 2>, window_dilations = array<i64: 2>, padding = dense<[[2, -1]]> : tensor<1x2xi64>}>)" +
         kAdd,
     {"3xi32 [1, 2, 4]", "i32 0"},
     {"4xi32 [1, 0, 3, 0]"}},
    {R"("stablehlo.select_and_scatter"(%0, %1, %2) <{window_dimensions = array<i64: 2>, padding =
        dense<[[1, 0]]> : tensor<1x2xi64>}> ({^bb(%a: tensor<i32>, %b: tensor<i32>):
        %c = stablehlo.compare GE, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %c : tensor<i1>},)" +
         kAdd.substr(1),
     {"4xi32 [-5, -5, -7, -1]", "4xi32 [1, 2, 4, 8]", "i32 0"},
     {"4xi32 [3, 4, 0, 8]"}},
    {R"(stablehlo.convolution(%0, %1) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window =
        {stride = [2], pad = [[1, 1]], lhs_dilate = [2]} {batch_group_count = 1, feature_group_count = 2})",
     {kImages, "2x1x2xf32 [[[1., 0.]], [[1., 2.]]]"},
     {"2x2x3xf32 [[[0., 0., 0.], [6., 8., 10.]], [[0., 0., 0.], [18., 20., 22.]]]"}},
    {R"(stablehlo.convolution(%0, %1) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window =
        {pad = [[-1, 1]], rhs_dilate = [2]} {batch_group_count = 2, feature_group_count = 1})",
     {kImages, "2x2x2xf32 [[[-1., 0.], [1., 2.]], [[3., 4.], [5., 6.]]]"},
     {"1x2x1xf32 [[[3.], [71.]]]"}},
    {"stablehlo.rng_bit_generator %0, algorithm = THREE_FRY",
     {kState},
     {"2xui64 [123456789012, 5]", "3x3xui8 [[57, 47, 128], [2, 103, 99], [24, 66, 88]]"}},
    {"stablehlo.rng_bit_generator %0, algorithm = THREE_FRY",
     {kState},
     {"2xui64 [123456789012, 1]", "2xui64 [4792966907166760249, 12009927472572720175]"}},
    {"stablehlo.rng_bit_generator %0, algorithm = DEFAULT",
     {kState},
     {"2xui64 [123456789012, 1]",
      "5xui32 [1761186196, 3582902375, 113261823, 176754918, 1516315360]"}},
    {"stablehlo.rng_bit_generator %0, algorithm = PHILOX",
     {kState},
     {"2xui64 [123456789012, 1]",
      "3xui64 [15388448527146914196, 759156592330423551, 15308867593270534880]"}},
};

std::string type_text(const std::string& tensor) {
  return "tensor<" + tensor.substr(0, tensor.find(' ')) + ">";
}

Array array_of(mlir::MLIRContext* context, const std::string& tensor) {
  const std::string elements = absl::StrReplaceAll(tensor.substr(tensor.find(' ')),
                                                   {{"NAN", "0x7FC00000"}, {"INF", "0x7F800000"}});
  const mlir::Attribute parsed =
      mlir::parseAttribute("dense<" + elements + "> : " + type_text(tensor), context);
  if (!parsed) throw Error("cannot parse " + tensor);
  return value_or_throw(ir::to_array(llvm::cast<mlir::DenseElementsAttr>(parsed)));
}

std::string program_of(const Case& test) {
  std::vector<std::string> parameters, used, results, returned;
  for (auto [i, operand] : llvm::enumerate(test.operands)) {
    parameters.push_back(absl::StrCat("%", i, ": ", type_text(operand)));
    used.push_back(type_text(operand));
  }
  if (llvm::StringRef(test.op).contains("%0, %0")) used.push_back(used[0]);
  for (auto [i, result] : llvm::enumerate(test.results)) {
    results.push_back(type_text(result));
    returned.push_back(absl::StrCat("%r#", i));
  }
  const std::string gives = absl::StrJoin(results, ", ");
  const std::string type =
      test.op.ends_with(":") ? gives : " : (" + absl::StrJoin(used, ", ") + ") -> (" + gives + ")";
  return absl::StrCat("func.func @main(", absl::StrJoin(parameters, ", "), ") -> (", gives,
                      ") {\n%r:", results.size(), " = ", test.op, type, "\nreturn ",
                      absl::StrJoin(returned, ", "), " : ", gives, "\n}");
}

TEST(Semantics, EveryRuntimeGivesTheStatedValues) {
  const auto context = ir::make_context();
  for (const Case& test : kCases) {
    for (const std::string runtime : {"reference", "thunk", "compiled", "gpu-sim"}) {
      SCOPED_TRACE(runtime + ": " + program_of(test));
      const auto module = value_or_throw(ir::parse_program(context.get(), program_of(test)));
      std::vector<Array> arguments;
      for (const std::string& operand : test.operands) {
        arguments.push_back(array_of(context.get(), operand));
      }
      const auto executable = value_or_throw(compile(*module, {.runtime = runtime}));
      const std::vector<Array> results = value_or_throw(executable->call(arguments));
      for (auto [result, wanted] : llvm::zip(results, test.results)) {
        EXPECT_EQ(difference(result, array_of(context.get(), wanted)).value_or(""), "");
      }
    }
  }
}

}  // namespace
}  // namespace weft
