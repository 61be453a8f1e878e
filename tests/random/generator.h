// Writes a random program, one op or idiom at a time, from the values made so far.

#pragma once

#include <random>

#include "llvm/Support/SaveAndRestore.h"

#include "tests/random/facts.h"
#include "tests/random/test_case.h"
#include "weft/ir/expr.h"

namespace weft::random_programs {

using ir::Combiner;
using ir::Dims;
using ir::DimsRef;
using ir::Values;
using mlir::Value;
using mlir::ValueRange;

class Generator {
 public:
  Generator(mlir::MLIRContext* context, uint64_t seed);
  TestCase generate() &&;

 private:
  enum Need { kAnything, kExact };
  // Large programs reach threads and blocks. Long ones have one dimension of many thousands.
  enum class Scale { kSmall, kLarge, kLong };
  static constexpr int kMaxDepth = 2;  // Of regions.

  // Chance. The standard distributions are avoided, since they differ between libraries.
  int64_t below(int64_t limit) { return random_() % limit; }
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int64_t n) { return below(n) == 0; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  int64_t random_size() { return sizes_[below(sizes_.size())]; }
  Dims random_shape(int64_t rank);
  Dims random_permutation(int64_t rank);
  Dims random_subset(int64_t rank);
  Dims random_factors(int64_t count);
  DType any_dtype();
  DType random_dtype(ir::Kinds kinds);
  Combiner random_combiner(DType dtype);
  bool is_affordable(DimsRef shape) const;

  // The values made so far.
  Facts facts(Value value) const { return facts_.lookup(value); }
  Value note(Value value, const Facts& facts = {});
  void offer(Value value, const Facts& facts = {});
  Value pick(ir::Kinds kinds = ir::kAnyKind, Need need = kAnything);
  Value pick(DType dtype, DimsRef shape, Need need = kAnything);
  Value pick_like(Value like, Need need = kAnything);
  Value pick_factor(DType dtype, DimsRef shape);
  Value pick_indices(DimsRef shape, int64_t limit, DType dtype);
  Value fresh(DType dtype, DimsRef shape, std::optional<int64_t> index_limit = {});
  Value fit(Value x, DimsRef shape);
  Value convert(Value x, DType dtype);

  // Each adds ops until the value has a property.
  Value tame(Value x);  // kTame if it is exact, and otherwise small.
  Value without_infinity(Value x);
  Value without_nan(Value x);  // Takes an exact value, and also settles the sign of its zeros.
  Value summable(Value x, int64_t count);
  void make_multipliable(Value& x, Value& y, int64_t count);

  // Productions. Each offers its results, or does nothing if its operands do not suit it.
  void add_ops(int64_t count);
  void unary(), binary(), arithmetic(), math(), compare(), selection(), conversion(), bitcast();
  void broadcast(), reshape(), transpose(), slice(), pad(), concatenate();
  void dynamic_slice(), dynamic_update(), gather(), scatter();
  void reduce(), arg_reduce(), normalise(), softmax(), dot(), convolution(), pool(), unpool();
  void sort(), map(), random_bits(), barrier(), loop(), scan(), branch();
  void masked(), triangular(), attention(), gradient(), vmap();
  void complex_chain(), solver(), tiny();
  Value finite(DType dtype, DimsRef shape);
  void large_matmul(), long_sum(), shuffle();

  Value combined(Combiner combiner, Value x, Value y);
  Value reduced(Value x, DimsRef dimensions);
  Value updated(Value x);
  Value matmul(Value x, Value y, bool y_transposed, DType dtype);
  Value multiplied(Value x, Value y, bool y_transposed = false);
  Value softmax_of(Value x, int64_t dim);
  Dims masked_shape();
  Value causal_mask(DimsRef shape), padding_mask(DimsRef shape), random_mask(DimsRef shape);
  Value watch(Value x);
  // Offers the gradients, if their errors can be bounded.
  bool pull_back(Value output, ValueRange watched);
  Values start_indices(DimsRef shape);
  ir::Window random_window(DimsRef shape, bool dilates);
  ir::Window running_window(DimsRef shape, int64_t dim);
  stablehlo::GatherDimensionNumbersAttr random_slices(DimsRef operand, Value& indices, Dims& sizes);
  Values initial_carries();
  Values next_carries(ValueRange carries);
  // Builds a region from its own values and those above, and then forgets its own.
  Values in_region(ValueRange arguments, llvm::function_ref<Values()> results);

  std::mt19937_64 random_;
  ir::Builder b_;
  TestCase case_;
  mlir::func::FuncOp main_;
  Dims sizes_;
  llvm::SmallVector<DType> dtypes_;
  Scale scale_;
  int64_t max_elements_;
  bool has_special_values_;
  bool is_differentiating_ = false;
  int depth_ = 0;
  Values pool_;
  Values other_results_;  // Of dtypes that only their own productions take.
  llvm::DenseMap<Value, Facts> facts_;
};

}  // namespace weft::random_programs
