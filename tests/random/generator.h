// Writes a random program, one op or idiom at a time, from the values made so far.
//
// Runtimes may sum in any order, fuse multiplies with adds, and differ by ULPs in exp. A blanket
// tolerance would be both blind and noisy, so the generator tracks Facts about each float instead.
// Most floats stay on a grid so coarse that their arithmetic is exact, and must match bit for bit.
// The rest carry a bound on their error, and never reach an op that could magnify it without limit,
// such as a comparison.

#ifndef WEFT_TESTS_RANDOM_GENERATOR_H_
#define WEFT_TESTS_RANDOM_GENERATOR_H_

#include <random>

#include "random/test_case.h"

#include "weft/ir/expr.h"

namespace weft::random_programs {

using ir::Combiner;
using ir::Dims;
using ir::DimsRef;
using ir::Values;
using mlir::Value;
using mlir::ValueRange;

// What holds for each element of a float tensor. Any element may be NaN.
struct Facts {
  double bound = 0;         // On the magnitude of the finite ones.
  int fraction_bits = 0;    // If there is no error, they are multiples of 2^-fraction_bits.
  double error = 0;         // On how far two runtimes may differ.
  bool infinite = false;    // Some may be.
  bool loose_zero = false;  // A zero may have either sign.

  bool sums_exactly() const { return std::ldexp(bound, fraction_bits) < 0x1p24; }
};

// Those of arguments, and of whatever a loop carries.
inline constexpr Facts kTame{.bound = 8, .fraction_bits = 1, .infinite = true};

Facts either(const Facts& x, const Facts& y);
Facts sum_of(const Facts& x, const Facts& y);
Facts sum_of(const Facts& terms, int64_t count);
Facts product_of(const Facts& x, const Facts& y);
// After this many roundings to f32 or wider, and one to `dtype`.
Facts rounded(Facts facts, DType dtype, int64_t roundings = 1);

class Generator {
 public:
  Generator(mlir::MLIRContext* context, uint64_t seed);
  TestCase generate() &&;

 private:
  enum Need { kAnything, kExact };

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

  Value combined(Combiner combiner, Value x, Value y);
  Value reduced(Value x, DimsRef dimensions);
  Value updated(Value x);
  Values start_indices(DimsRef shape);
  ir::Window random_window(DimsRef shape, bool dilates);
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
  int64_t max_elements_;
  bool has_special_values_;
  int depth_ = 0;
  Values pool_;
  llvm::DenseMap<Value, Facts> facts_;
};

}  // namespace weft::random_programs

#endif  // WEFT_TESTS_RANDOM_GENERATOR_H_
