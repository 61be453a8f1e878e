// The generator's values, and its elementwise productions.

#include "tests/random/generator.h"

#include <cmath>
#include <limits>

#include "weft/backends/reference/elements.h"
#include "weft/runtime/base/status.h"

namespace weft::random_programs {

using namespace ir;
using namespace stablehlo;
using ir::dtype_of;

namespace {

struct MathFunction {
  const char* name;
  double bound;            // Of its finite values on tame operands, or on any if it is gentle.
  bool is_gentle = false;  // Its slope is below 2 everywhere.
  bool is_binary = false;
};

constexpr MathFunction kMathFunctions[] = {
    {"stablehlo.tanh", 1, true},
    {"stablehlo.logistic", 1, true},
    {"stablehlo.sine", 1, true},
    {"stablehlo.cosine", 1, true},
    {"chlo.erf", 1, true},
    {"chlo.erfc", 2, true},
    {"chlo.atan", 2, true},
    {"stablehlo.exponential", 3000},
    {"stablehlo.exponential_minus_one", 3000},
    {"stablehlo.log", 3},
    {"stablehlo.log_plus_one", 3},
    {"stablehlo.sqrt", 3},
    {"stablehlo.rsqrt", 2},
    {"stablehlo.cbrt", 2},
    {"stablehlo.tan", 15},
    {"chlo.asinh", 3},
    {"chlo.cosh", 1500},
    {"chlo.lgamma", 10},
    {"stablehlo.divide", 16, false, true},
    {"stablehlo.divide", 16, false, true},
    {"stablehlo.atan2", 4, false, true},
};

}  // namespace

Generator::Generator(mlir::MLIRContext* context, uint64_t seed)
    : random_(seed), b_(mlir::UnknownLoc::get(context), context) {
  scale_ = one_in(12) ? Scale::kLarge : one_in(20) ? Scale::kLong : Scale::kSmall;
  max_elements_ = scale_ == Scale::kSmall ? 1 << 11 : scale_ == Scale::kLarge ? 1 << 17 : 5 << 16;
  // A few sizes and types for each program make its values fit together.
  for (int i = 0; i < 3; ++i) sizes_.push_back(one_of({1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 32, 33}));
  if (scale_ == Scale::kLarge) sizes_.append({one_of({64, 100, 129}), one_of({256, 257, 700})});
  if (scale_ == Scale::kLong) {
    // Primes, a prime's double, and round numbers.
    sizes_.append(2, one_of({1009, 4099, 10007, 65537, 100003, 2 * 32771, 100000, 1 << 16}));
  }
  if (one_in(8)) sizes_.push_back(0);
  dtypes_ = {f32, f32, i32, any_dtype()};
  if (one_in(3)) dtypes_[0] = dtypes_[1] = any_dtype();
  has_special_values_ = one_in(3);
}

TestCase Generator::generate() && {
  case_.module = mlir::ModuleOp::create(b_.getLoc());
  b_.setInsertionPointToStart(case_.module->getBody());
  main_ = mlir::func::FuncOp::create(b_, "main", b_.getFunctionType({}, {}));
  b_.setInsertionPointToStart(main_.addEntryBlock());
  const Dims shape = random_shape(between(1, 3));
  offer(fresh(dtypes_[0], shape), kTame);
  if (scale_ == Scale::kLarge && one_in(4)) large_matmul();
  if (scale_ == Scale::kLong && one_in(3)) shuffle();
  if (scale_ == Scale::kLong && one_in(2)) long_sum();
  add_ops(between(2, scale_ == Scale::kSmall ? 12 : 7));
  Values results = other_results_;
  for (Value exact : other_results_) case_.tolerances.try_emplace(exact, 0);
  for (Value value : pool_) {
    if (value.use_empty() || one_in(10)) results.push_back(value);
  }
  if (results.empty() || one_in(10)) results.push_back(pool_[below(pool_.size())]);
  mlir::func::ReturnOp::create(b_, results);
  main_.setType(b_.getFunctionType(main_.front().getArgumentTypes(), ValueRange(results)));
  for (unsigned i = 0; i < main_.getNumArguments(); ++i) {
    if (one_in(2)) set_donated(main_, i);
  }
  return std::move(case_);
}

TestCase generate(mlir::MLIRContext* context, uint64_t seed) {
  return Generator(context, seed).generate();
}

bool Generator::is_affordable(DimsRef shape) const {
  double count = 1;
  for (int64_t size : shape) count *= std::max<int64_t>(size, 1);
  return shape.size() <= 5 && count <= max_elements_;
}

Dims Generator::random_shape(int64_t rank) {
  Dims shape;
  while (shape.size() < rank) {
    shape.push_back(random_size());
    if (!is_affordable(shape)) shape.back() = 1;
  }
  return shape;
}

Dims Generator::random_permutation(int64_t rank) {
  Dims dims = dim_range(0, rank);
  for (int64_t i = 1; i < rank; ++i) std::swap(dims[i], dims[below(i + 1)]);
  return dims;
}

Dims Generator::random_subset(int64_t rank) {
  Dims dims = dim_range(0, rank);
  llvm::erase_if(dims, [&](int64_t) { return one_in(2); });
  return dims;
}

// Complex and tiny ones have productions of their own.
DType Generator::any_dtype() {
  return one_of({boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64});
}

DType Generator::random_dtype(Kinds kinds) {
  for (int attempt = 0;; ++attempt) {
    const DType dtype = attempt < 6 ? dtypes_[below(dtypes_.size())] : any_dtype();
    if (kind_of(dtype) & kinds) return dtype;
  }
}

Combiner Generator::random_combiner(DType dtype) {
  using enum Combiner;
  return is_float(dtype) ? one_of({kAdd, kAdd, kAdd, kMax, kMin})
                         : one_of({kAdd, kAdd, kMul, kMax, kMin, kAnd, kOr, kXor});
}

Value Generator::note(Value value, const Facts& facts) {
  // A builder returns the operand of an op that would do nothing, whose own facts then stand.
  if (is_float(dtype_of(value))) facts_.try_emplace(value, facts);
  return value;
}

void Generator::offer(Value value, const Facts& claimed) {
  const Facts known = facts(note(value, claimed));
  case_.tolerances[value] =
      known.error + (known.loose_zero ? std::numeric_limits<float>::min() : 0);
  pool_.push_back(value);
}

// Recent values are preferred, which makes chains; the others make shared subexpressions.
Value Generator::pick(Kinds kinds, Need need) {
  for (int attempt = 0; attempt < 8; ++attempt) {
    const int64_t reach = one_in(3) ? pool_.size() : std::min<int64_t>(pool_.size(), 1 + attempt);
    const Value x = pool_[pool_.size() - 1 - below(reach)];
    const Facts known = facts(x);
    const bool is_sharp = known.error <= (need == kExact ? 0 : 1e-3 * known.bound);
    if (is_sharp && (kind_of(dtype_of(x)) & kinds)) return x;
  }
  const Dims shape = one_in(2) ? random_shape(below(4)) : Dims(shape_of(pool_.back()));
  return fresh(random_dtype(kinds), shape);
}

Value Generator::pick(DType dtype, DimsRef shape, Need need) {
  if (!is_float(dtype)) need = kExact;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const Value x = pool_[below(pool_.size())];
    if (x.getType() == b_.type(dtype, shape) && (need == kAnything || facts(x).error == 0))
      return x;
  }
  if (one_in(3)) return fresh(dtype, shape);
  return fit(convert(pick(kAnyKind, need), dtype), shape);
}

Value Generator::pick_like(Value like, Need need) {
  return pick(dtype_of(like), shape_of(like), need);
}

// Mostly in [0, limit], with some on either side.
Value Generator::pick_indices(DimsRef shape, int64_t limit, DType dtype) {
  if (!one_in(3)) return fresh(dtype, shape, limit);
  const Expr x(b_, fit(convert(pick(kInteger), dtype), shape));
  return one_in(2) ? x : x % (limit + 2);
}

Value Generator::fresh(DType dtype, DimsRef shape, std::optional<int64_t> index_limit) {
  if (!index_limit && !shape.empty() && dtype != boolean && one_in(10)) {
    const int64_t dim = below(shape.size());
    return note(b_.iota(dtype, shape, dim), rounded({.bound = 1.0 * shape[dim]}, dtype));
  }
  const Array array = value_or_throw(Array::allocate({dtype, shape.vec()}));
  const int64_t count = array.type().element_count();
  const uint64_t top_bit = uint64_t{1} << (8 * size_of(dtype) - 1);
  const bool is_splat = one_in(8);
  for (int64_t i = 0; i < count; ++i) {
    const bool is_special = has_special_values_ && one_in(3 + count / 4);
    if (is_splat && i > 0) {
      reference::copy_element(array, i, array, 0);
    } else if (is_float(dtype)) {
      const double plain = is_splat ? between(-1, 2) : between(-16, 16) / 2.0;
      reference::store_real(
          array, i, is_special ? one_of<double>({NAN, INFINITY, -INFINITY, -0.0, -0.0}) : plain);
    } else {
      const uint64_t special = one_of({top_bit, top_bit - 1, ~uint64_t{0}, random_()});
      const int64_t plain = index_limit ? between(-1, *index_limit + 1) : between(-3, 9);
      reference::store_bits(array, i, dtype == boolean ? below(2) : is_special ? special : plain);
    }
  }
  Facts known = kTame;
  known.infinite = has_special_values_;
  if (is_splat || (count <= 64 && one_in(4))) return note(b_.constant(array), known);
  case_.arguments.push_back(array);
  return note(main_.front().addArgument(b_.type(dtype, shape), b_.getLoc()), known);
}

// Any shape from any other, by whichever views lead there.
Value Generator::fit(Value x, DimsRef shape) {
  const Facts known = facts(x);
  if (shape_of(x) == shape) return x;
  if (element_count(x) == 0) return fresh(dtype_of(x), shape);
  x = b_.transpose(x, one_in(2) ? random_permutation(rank_of(x)) : dim_range(0, rank_of(x)));
  if (element_count(x) == product(shape)) return note(b_.reshape(x, shape), known);
  while (rank_of(x) > shape.size()) {
    const int64_t row = below(shape_of(x)[0]);
    x = b_.reshape(b_.slice_in_dim(x, 0, row, row + 1), shape_of(x).drop_front());
  }
  Dims placed = random_permutation(shape.size());
  placed.truncate(rank_of(x));
  llvm::sort(placed);
  for (auto [dim, target] : llvm::enumerate(placed)) {
    const int64_t size = shape_of(x)[dim], kept = size >= shape[target] ? shape[target] : 1;
    const int64_t start = between(0, size - kept);
    x = b_.slice_in_dim(x, dim, start, start + kept);
  }
  return note(b_.broadcast_in_dim(x, shape, placed), known);
}

// Only an exact float may become an integer.
Value Generator::convert(Value x, DType dtype) {
  if (dtype_of(x) == dtype || !is_float(dtype)) return b_.convert(x, dtype);
  if (is_float(dtype_of(x))) {
    if (facts(x).error > 0) x = summable(x, 1);
    Facts known = facts(x);
    if (known.error > 0 || known.sums_exactly())
      return note(b_.convert(x, dtype), rounded(known, dtype));
    x = tame(x);
    return note(b_.convert(x, dtype), facts(x));
  }
  if (dtype_of(x) != boolean) x = Expr(b_, x) % 8;
  return note(b_.convert(x, dtype), {.bound = 8});
}

Value Generator::tame(Value value) {
  Facts known = facts(value);
  Expr x(b_, value);
  if (known.error == 0 && known.fraction_bits > kTame.fraction_bits) {
    x = floor(x);
    known.fraction_bits = 0;
    known.bound = std::ceil(known.bound);
  }
  if (known.bound > kTame.bound) {
    x = known.error == 0 && one_in(2) ? x % kTame.bound : max(min(x, kTame.bound), -kTame.bound);
    known.bound = kTame.bound;
    known.infinite = false;
  }
  if (std::exchange(known.loose_zero, false)) x = x + 0;
  return note(x, known);
}

Value Generator::without_infinity(Value x) {
  Facts known = facts(x);
  if (!std::exchange(known.infinite, false)) return x;
  known.bound = std::min(std::ceil(known.bound), kTame.bound);
  return note(b_.clamp(b_.full_like(x, -known.bound), x, b_.full_like(x, known.bound)), known);
}

Value Generator::without_nan(Value value) {
  if (!is_float(dtype_of(value))) return value;
  const Expr x(b_, tame(value));
  return note(select(ne(x, x), 1, x), kTame);
}

// A value with an error must also stay clear of where f16 overflows.
Value Generator::summable(Value x, int64_t count) {
  const Facts sum = sum_of(facts(x), count);
  return (sum.error == 0 ? sum.sums_exactly() : sum.bound < 0x1p14) ? x : tame(x);
}

// An error could change the sign of a product with infinity.
void Generator::make_multipliable(Value& x, Value& y, int64_t count) {
  if (facts(x).error > 0) y = without_infinity(y);
  if (facts(y).error > 0) x = without_infinity(x);
  const Facts sum = sum_of(product_of(facts(x), facts(y)), count);
  if (sum.error == 0 ? sum.sums_exactly() : sum.bound < 0x1p14) return;
  x = tame(x);
  y = tame(y);
}

Value Generator::combined(Combiner combiner, Value x, Value y) {
  if (combiner != Combiner::kAdd && combiner != Combiner::kMul) {
    return note(b_.combine(combiner, x, y), either(facts(x), facts(y)));
  }
  if (combiner == Combiner::kMul) {
    make_multipliable(x, y, 1);
    return note(b_.mul(x, y), rounded(product_of(facts(x), facts(y)), dtype_of(x)));
  }
  if (const Facts sum = sum_of(facts(x), facts(y));
      sum.error == 0 ? !sum.sums_exactly() : sum.bound > 0x1p14) {
    x = tame(x);
    y = tame(y);
  }
  const Value sum = dtype_of(x) != boolean && one_in(2) ? b_.sub(x, y) : b_.add(x, y);
  return note(sum, rounded(sum_of(facts(x), facts(y)), dtype_of(x)));
}

void Generator::add_ops(int64_t count) {
  using G = Generator;
  constexpr std::pair<void (G::*)(), int> kWeights[] = {
      {&G::unary, 5},       {&G::binary, 4},      {&G::arithmetic, 16},   {&G::math, 5},
      {&G::compare, 2},     {&G::selection, 4},   {&G::conversion, 3},    {&G::bitcast, 1},
      {&G::broadcast, 4},   {&G::reshape, 5},     {&G::transpose, 6},     {&G::slice, 5},
      {&G::pad, 3},         {&G::concatenate, 3}, {&G::dynamic_slice, 3}, {&G::dynamic_update, 3},
      {&G::gather, 3},      {&G::scatter, 3},     {&G::reduce, 7},        {&G::arg_reduce, 1},
      {&G::normalise, 5},   {&G::softmax, 2},     {&G::dot, 7},           {&G::convolution, 1},
      {&G::pool, 2},        {&G::unpool, 1},      {&G::sort, 1},          {&G::map, 1},
      {&G::random_bits, 1}, {&G::barrier, 1},     {&G::loop, 3},          {&G::scan, 3},
      {&G::branch, 3},      {&G::masked, 2},      {&G::triangular, 1},    {&G::attention, 1},
      {&G::shuffle, 1},     {&G::gradient, 5},    {&G::vmap, 3},          {&G::complex_chain, 3},
      {&G::solver, 2},      {&G::tiny, 1}};
  int total = 0;
  for (const auto& [production, weight] : kWeights) total += weight;
  while (count-- > 0) {
    const auto* chosen = kWeights;
    for (int64_t draw = below(total); draw >= chosen->second; ++chosen) draw -= chosen->second;
    (this->*chosen->first)();
  }
}

void Generator::unary() {
  const Value x = pick();
  const DType dtype = dtype_of(x);
  Facts known = facts(x);
  const char* name = one_of({"negate", "abs"});
  if (dtype == boolean) {
    name = "not";
  } else if (is_unsigned_integer(dtype) || (is_integer(dtype) && one_in(2))) {
    name = one_of({"negate", "not", "popcnt", "count_leading_zeros"});
  } else if (known.error == 0 && one_in(2)) {
    name = is_integer(dtype)
               ? "sign"
               : one_of({"sign", "floor", "ceil", "round_nearest_afz", "round_nearest_even"});
    known.bound = std::max(std::ceil(known.bound), 1.0);
    known.fraction_bits = 0;
  }
  offer(b_.elementwise(std::string("stablehlo.") + name, x), known);
}

void Generator::binary() {
  const Value x = pick(kInteger);
  const char* name = one_of({"stablehlo.divide", "stablehlo.remainder", "stablehlo.shift_left",
                             "stablehlo.shift_right_logical", "stablehlo.shift_right_arithmetic",
                             "stablehlo.power", "stablehlo.xor", "chlo.mulhi"});
  offer(b_.elementwise(name, {x, pick_like(x)}));
}

void Generator::arithmetic() {
  const Value x = pick();
  const Combiner combiner = one_in(3) ? Combiner::kMul : random_combiner(dtype_of(x));
  const Value y = pick_like(x);
  offer(one_in(2) ? combined(combiner, x, y) : combined(combiner, y, x));
}

void Generator::math() {
  const MathFunction& function = kMathFunctions[below(std::size(kMathFunctions))];
  Values operands{tame(pick(kFloat, function.is_gentle ? kAnything : kExact))};
  if (function.is_binary) operands.push_back(tame(pick_like(operands[0], kExact)));
  const DType dtype = dtype_of(operands[0]);
  const double own_error = function.bound * epsilon_of(dtype) * (dtype < f32 ? 1 : 16);
  offer(b_.elementwise(function.name, operands), {.bound = function.bound,
                                                  .error = own_error + 2 * facts(operands[0]).error,
                                                  .infinite = !function.is_gentle});
}

void Generator::compare() {
  Value x = pick(kAnyKind, kExact);
  if (is_float(dtype_of(x)) && one_in(6)) return offer(b_.is_finite(x));
  Value y = pick_like(x, kExact);
  const bool total_order = one_in(5);
  if (total_order) std::tie(x, y) = std::pair{without_nan(x), without_nan(y)};
  offer(b_.compare(static_cast<Builder::Direction>(below(6)), x, y, total_order));
}

// Made without the builder, which would broadcast the scalars.
void Generator::selection() {
  const Value x = pick(), y = pick_like(x);
  const DimsRef shape = one_in(4) ? DimsRef() : shape_of(x);
  if (one_in(4)) {
    const Value low = pick(dtype_of(x), shape);
    return offer(ClampOp::create(b_, x.getType(), low, x, y),
                 either(facts(low), either(facts(x), facts(y))));
  }
  offer(SelectOp::create(b_, x.getType(), pick(boolean, shape), x, y), either(facts(x), facts(y)));
}

void Generator::conversion() {
  const DType dtype = random_dtype(kAnyKind);
  Value x = pick(kAnyKind, is_float(dtype) ? kAnything : kExact);
  if (is_float(dtype_of(x)) && facts(x).error == 0 && one_in(4)) {
    Facts known = facts(x);
    known.bound *= 2;
    known.infinite = true;
    const int64_t exponent_bits = between(2, 8), mantissa_bits = between(0, 8);
    return offer(ReducePrecisionOp::create(b_, x, exponent_bits, mantissa_bits), known);
  }
  offer(convert(x, dtype));
}

void Generator::bitcast() {
  const Value x = without_nan(pick(kNumber, kExact));
  const DType dtype = random_dtype(kInteger);
  const ShapeOr shape = bitcast_shape(shape_of(x), dtype_of(x), dtype);
  if (shape.ok() && is_affordable(*shape)) offer(b_.bitcast(x, dtype));
}

// A branch in the body keeps it from being applied to whole tensors at once.
void Generator::map() {
  const Value x = pick(kInteger), y = pick_like(x), outer = pick(dtype_of(x), {});
  auto op = MapOp::create(b_, x.getType(), ValueRange{x, y}, dim_range(0, rank_of(x)));
  b_.build_region(op.getComputation(), {outer.getType(), outer.getType()}, [&](ValueRange pair) {
    const Value sum = b_.add(pair[0], outer);
    if (one_in(2)) return Values{b_.mul(sum, pair[1])};
    return b_.case_of(b_.convert(pair[1], i32), 2,
                      [&](int64_t i) { return Values{i == 0 ? sum : b_.neg(sum)}; });
  });
  offer(op);
}

void Generator::random_bits() {
  const auto algorithm = static_cast<RngAlgorithm>(below(3));
  const Value state = pick(u64, algorithm == RngAlgorithm::THREE_FRY ? 2 : between(2, 3));
  const Dims shape = random_shape(below(4));
  auto op = RngBitGeneratorOp::create(b_, state.getType(), b_.type(random_dtype(kInteger), shape),
                                      algorithm, state);
  for (Value result : op.getResults()) offer(result);
}

void Generator::barrier() {
  const Values operands{pick(), pick()};
  auto op = OptimizationBarrierOp::create(b_, ValueRange(operands).getTypes(), operands);
  for (int i : {0, 1}) offer(op->getResult(i), facts(operands[i]));
}

}  // namespace weft::random_programs
