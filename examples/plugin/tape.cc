// A back end: it records elementwise f32 ops on a tape, and plays the tape for each call.

#include <weft/plugin.h>

#include <cmath>
#include <map>

#include "parts.h"
#include <mlir/Dialect/Func/IR/FuncOps.h>

using namespace weft;

namespace {

using Arithmetic = float (*)(float, float);

const std::map<llvm::StringRef, Arithmetic> kArithmetic = {
    {"abs", [](float x, float) { return std::abs(x); }},
    {"add", [](float x, float y) { return x + y; }},
    {"divide", [](float x, float y) { return x / y; }},
    {"exponential", [](float x, float) { return std::exp(x); }},
    {"log_plus_one", [](float x, float) { return std::log1p(x); }},
    {"maximum", [](float x, float y) { return x > y || std::isnan(x) ? x : y; }},
    {"multiply", [](float x, float y) { return x * y; }},
    {"negate", [](float x, float) { return -x; }},
    {"subtract", [](float x, float y) { return x - y; }},
};

// Values are numbered in order: the arguments, and then one for each instruction.
struct Tape {
  struct Instruction {
    Arithmetic arithmetic;  // Null for a constant.
    int x, y;
    std::vector<float> constant;
  };

  void operator()(plugin::Inputs in, plugin::Outputs out) const {
    std::vector<std::vector<float>> values;
    for (const auto& input : in) {
      values.emplace_back(input.elements<float>().begin(), input.elements<float>().end());
    }
    for (const auto& [arithmetic, x, y, constant] : instructions) {
      std::vector<float> result = constant;
      if (arithmetic != nullptr) {
        std::ranges::transform(values[x], values[y], std::back_inserter(result), arithmetic);
      }
      values.push_back(std::move(result));
    }
    for (size_t i = 0; i < out.size(); ++i) {
      std::ranges::copy(values[results[i]], out[i].elements<float>().begin());
    }
  }

  std::vector<Instruction> instructions;
  std::vector<int> results;
};

plugin::Function compile(mlir::ModuleOp module, const Options& options) {
  plugin::run_passes(module, {"expand", "inline", "simplify"}, options);
  mlir::Block& body = module.lookupSymbol<mlir::func::FuncOp>("main").front();
  llvm::DenseMap<mlir::Value, int> numbers;
  const auto add_value = [&](mlir::Value value) {
    if (!llvm::cast<mlir::ShapedType>(value.getType()).getElementType().isF32()) {
      throw Error("runs only f32");
    }
    numbers.try_emplace(value, numbers.size());
  };
  llvm::for_each(body.getArguments(), add_value);

  Tape tape;
  for (mlir::Operation& op : body.without_terminator()) {
    const llvm::StringRef name = op.getName().stripDialect();
    if (name != "constant" && !kArithmetic.contains(name)) throw Error("cannot run " + name.str());
    add_value(op.getResult(0));
    if (name == "constant") {
      const auto elements = op.getAttrOfType<mlir::DenseElementsAttr>("value").getValues<float>();
      tape.instructions.push_back({nullptr, 0, 0, {elements.begin(), elements.end()}});
    } else {
      tape.instructions.push_back(
          {kArithmetic.at(name), numbers[op.getOperand(0)], numbers[op.getOperands().back()]});
    }
  }
  for (mlir::Value result : body.back().getOperands()) tape.results.push_back(numbers[result]);
  return tape;
}

}  // namespace

void add_tape() { plugin::add_backend("tape", compile); }
