#include "weft/backends/emit/loop_nest.h"

#include <limits>

namespace weft {

using mlir::Value;
using mlir::ValueRange;
using NarrowLimits = std::numeric_limits<int32_t>;

LoopNest::Hoist::Hoist(LoopNest& nest, const Scope* scope)
    : nest_(nest), saved_scope_(nest.scope_), saved_block_(nest.b_.block()) {
  nest.scope_ = scope;
  nest.b_.append_to(scope->block);
}

LoopNest::Hoist::~Hoist() {
  nest_.scope_ = saved_scope_;
  nest_.b_.append_to(saved_block_);
}

LoopNest::LoopNest(CodeBuilder& builder, Scalars scalars)
    : b_(builder),
      narrows_scalars_(scalars == Scalars::narrow_if_possible),
      scopes_{{0, builder.block()}},
      scope_(&scopes_.front()) {}

Values LoopNest::loop(Arg begin, Arg end, Interval range, ValueRange inits, Body body) {
  if (narrows_scalars_) {
    const mlir::Type type = b_.integer_type(range.max < NarrowLimits::max() ? 32 : 64);
    for (Arg* bound : {&begin, &end}) *bound = b_.convert(b_.constant(type, *bound), type);
  }
  return b_.for_loop(begin, end, inits, [&](Value counter, ValueRange carries) {
    const Block inside(*this);
    return body(bind(range, {.scope = scope_, .value = counter}), carries);
  });
}

Values LoopNest::repeat(int64_t count, ValueRange inits, Body body, int64_t unroll) {
  if (count > unroll) return loop(0, count, {0, count - 1}, inits, body);
  Values carries(inits);
  for (int64_t i = 0; i < count; ++i) carries = body(i, Values(carries));
  return carries;
}

void LoopNest::repeat(int64_t count, PlainBody body, int64_t unroll) {
  repeat(
      count, {},
      [&](const IndexExpr& i, ValueRange) {
        body(i);
        return Values();
      },
      unroll);
}

Values LoopNest::each(Arg begin, Arg end, ValueRange inits,
                      llvm::function_ref<Values(Value, ValueRange)> body) {
  return loop(begin, end, {0, INT64_MAX}, inits,
              [&](const IndexExpr& i, ValueRange now) { return body(value_of(i), now); });
}

void LoopNest::each(Arg begin, Arg end, llvm::function_ref<void(Value)> body) {
  each(begin, end, {}, [&](Value i, ValueRange) {
    body(i);
    return Values();
  });
}

void LoopNest::when(Value condition, llvm::function_ref<void()> body) {
  if (!condition) return body();
  b_.if_else(condition, {}, [&] {
    const Block inside(*this);
    body();
    return Values();
  });
}

void LoopNest::for_each_vector(int64_t count, int64_t width, PlainBody body) {
  const int64_t rest = count % width;
  repeat(count / width, [&](const IndexExpr& i) { body(i * width + lanes(width)); });
  if (rest > 0) body(lanes(rest) + (count - rest));
}

IndexExpr LoopNest::lanes(int64_t width) {
  if (width == 1) return 0;
  return bind({0, width - 1}, {scope_, width, true, b_.iota(b_.integer_type(32), width)});
}

IndexExpr LoopNest::variable(Value value, Interval range) {
  return bind(range, {.scope = scope_, .width = weft::width_of(value), .value = value});
}

IndexExpr LoopNest::bind(Interval range, Binding binding) {
  const int atom = space_.add_variable(range);
  bindings_.resize(atom + 1);
  bindings_[atom] = binding;
  return IndexExpr::of_atom(atom);
}

LoopNest::Binding& LoopNest::binding_of(int atom) {
  if (bindings_.size() <= atom) bindings_.resize(atom + 1);
  Binding& binding = bindings_[atom];
  if (binding.scope == nullptr) {
    const IndexExpr& operand = space_.atom(atom).operand;
    binding = {scope_of(operand), width_of(operand)};
  }
  return binding;
}

const LoopNest::Scope* LoopNest::scope_of(llvm::ArrayRef<IndexExpr> index) {
  const Scope* innermost = &scopes_.front();
  for (const IndexExpr& x : index) {
    for (const IndexExpr::Term& term : x.terms()) {
      const Scope* scope = binding_of(term.atom).scope;
      if (scope->depth > innermost->depth) innermost = scope;
    }
  }
  return innermost;
}

int64_t LoopNest::width_of(const IndexExpr& x) {
  int64_t width = 1;
  for (const IndexExpr::Term& term : x.terms())
    width = std::max(width, binding_of(term.atom).width);
  return width;
}

std::pair<IndexExpr, IndexExpr> LoopNest::split_uniform(const IndexExpr& x) {
  IndexExpr uniform = x;
  for (const IndexExpr::Term& term : x.terms()) {
    if (binding_of(term.atom).width > 1) uniform = uniform.without(term.atom);
  }
  return {uniform, x - uniform};
}

std::optional<int64_t> LoopNest::lane_stride(const IndexExpr& x) {
  const IndexExpr varying = split_uniform(x).second;
  if (varying.terms().empty()) return 0;
  const auto [atom, coefficient] = varying.terms()[0];
  if (varying.terms().size() == 1 && binding_of(atom).is_lanes) return coefficient;
  return std::nullopt;
}

Value LoopNest::value_of_atom(int atom) {
  Binding& binding = binding_of(atom);
  if (!binding.value) {
    const Hoist hoist(*this, binding.scope);
    const IndexSpace::Atom& derived = space_.atom(atom);
    const Value operand = value_of(derived.operand);
    binding.value = derived.kind == IndexSpace::Atom::Kind::quotient
                        ? b_.div(operand, derived.divisor, Sign::is_unsigned)
                        : b_.min(b_.convert(operand, b_.integer_type(64)), derived.range.max,
                                 Sign::is_unsigned);
  }
  return binding.value;
}

Value LoopNest::value_of(const IndexExpr& x) {
  // Sums may wrap on the way, as long as the total fits.
  const bool is_narrow = (narrows_scalars_ || width_of(x) > 1) &&
                         space_.range_of(x).is_within(NarrowLimits::min(), NarrowLimits::max());
  const mlir::Type type = b_.integer_type(is_narrow ? 32 : 64);
  // Scalars first, and from the outside in, so that the partial sums are invariant.
  auto terms = llvm::to_vector(x.terms());
  const auto rank = [&](IndexExpr::Term term) {
    const Binding& binding = binding_of(term.atom);
    return std::tuple(binding.width, binding.scope->depth, term.atom);
  };
  std::ranges::sort(terms, {}, rank);
  Value sum = x.constant() != 0 || terms.empty() ? b_.constant(type, x.constant()) : Value();
  for (const auto [atom, coefficient] : terms) {
    Value term = b_.convert(value_of_atom(atom), type);
    if (coefficient != 1) term = b_.mul(term, coefficient);
    sum = sum ? b_.add(sum, term) : term;
  }
  return sum;
}

Value LoopNest::test_within(const IndexExpr& x, int64_t low, int64_t high) {
  const Interval range = space_.range_of(x);
  if (range.is_within(low, high)) return nullptr;
  if (range.max < low || range.min > high) return b_.constant(b_.integer_type(1), 0);
  low = std::max(low, range.min);
  return b_.compare(value_of(x - low), Relation::le, std::min(high, range.max) - low,
                    Sign::is_unsigned);
}

}  // namespace weft
