#include "weft/passes/analysis/index_expr.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace weft {
namespace {

using Kind = IndexSpace::Atom::Kind;

// More than a tensor has elements, with room in an int64_t for a sum over all its dimensions.
constexpr double kMaxScaledMagnitude = 0x1p52, kMaxMagnitude = 0x1p62;

int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0); }

// x as factor * multiple + rest, where `rest` has the terms that the factor does not divide.
std::pair<IndexExpr, IndexExpr> split(const IndexExpr& x, int64_t factor) {
  IndexExpr multiple;
  for (const auto [atom, coefficient] : x.terms()) {
    if (coefficient % factor != 0) continue;
    multiple = multiple + IndexExpr::of_atom(atom) * (coefficient / factor);
  }
  return {multiple, x - multiple * factor};
}

}  // namespace

llvm::SmallVector<int64_t> divisors_descending(int64_t most) {
  llvm::SmallVector<int64_t> large, small;
  for (int64_t d = 1; d * d <= most; ++d) {
    if (most % d != 0) continue;
    large.push_back(most / d);
    if (d * d != most) small.push_back(d);
  }
  large.append(small.rbegin(), small.rend());
  return large;
}

IndexExpr IndexExpr::of_atom(int atom) {
  IndexExpr x;
  x.terms_.push_back({atom, 1});
  return x;
}

int64_t IndexExpr::coefficient_of(int atom) const {
  const auto term = std::ranges::find(terms_, atom, &Term::atom);
  return term == terms_.end() ? 0 : term->coefficient;
}

IndexExpr operator+(const IndexExpr& a, const IndexExpr& b) {
  IndexExpr sum = a;
  sum.constant_ += b.constant_;
  for (const IndexExpr::Term& term : b.terms_) {
    const auto at = std::ranges::lower_bound(sum.terms_, term.atom, {}, &IndexExpr::Term::atom);
    if (at == sum.terms_.end() || at->atom != term.atom) {
      sum.terms_.insert(at, term);
    } else if ((at->coefficient += term.coefficient) == 0) {
      sum.terms_.erase(at);
    }
  }
  return sum;
}

IndexExpr operator*(IndexExpr a, int64_t factor) {
  if (factor == 0) return 0;
  a.constant_ *= factor;
  for (IndexExpr::Term& term : a.terms_) term.coefficient *= factor;
  return a;
}

int IndexSpace::add_variable(Interval range) {
  atoms_.push_back({Kind::variable, range});
  return atoms_.size() - 1;
}

Index IndexSpace::add_variables(std::span<const int64_t> shape) {
  Index index;
  for (int64_t size : shape) index.push_back(IndexExpr::of_atom(add_variable({0, size - 1})));
  return index;
}

Interval IndexSpace::range_of(const IndexExpr& x) const {
  Interval range{x.constant(), x.constant()};
  for (const auto [id, coefficient] : x.terms()) {
    const int64_t a = atoms_[id].range.min * coefficient, b = atoms_[id].range.max * coefficient;
    range = {range.min + std::min(a, b), range.max + std::max(a, b)};
  }
  // Term by term, a remainder looks as wide as its dividend. Take the newest one out whole.
  for (auto term = x.terms().rbegin(); term != x.terms().rend(); ++term) {
    const Atom& atom = atoms_[term->atom];
    if (atom.kind != Kind::quotient || term->coefficient % atom.divisor != 0) continue;
    const int64_t times = -term->coefficient / atom.divisor;
    if (magnitude_of(x) + magnitude_of(atom.operand) * std::abs(times) > kMaxMagnitude) break;
    const Interval rest = range_of(x.without(term->atom) - atom.operand * times);
    const int64_t reach = times * (atom.divisor - 1);
    return {std::max(range.min, rest.min + std::min<int64_t>(reach, 0)),
            std::min(range.max, rest.max + std::max<int64_t>(reach, 0))};
  }
  return range;
}

bool IndexSpace::divides(const IndexExpr& x, int atom) const {
  std::set<int> pending;  // Newest first, each is visited once: atoms share their operands' atoms.
  for (const IndexExpr::Term& term : x.terms()) pending.insert(term.atom);
  while (!pending.empty()) {
    const int newest = pending.extract(std::prev(pending.end())).value();
    for (const IndexExpr::Term& term : atoms_[newest].operand.terms()) {
      if (term.atom == atom) return true;
      pending.insert(term.atom);
    }
  }
  return false;
}

IndexExpr IndexSpace::floor_div(const IndexExpr& x, int64_t divisor) {
  if (divisor == 1) return x;
  auto [whole, rest] = split(x, divisor);
  Interval range = range_of(rest);
  const int64_t shift = floor_quotient(range.min, divisor);
  whole = whole + shift;
  rest = rest - shift * divisor;
  range = {range.min - shift * divisor, range.max - shift * divisor};
  if (range.max < divisor) return whole;

  // (g * a + b) / (g * d) is a / d when 0 <= b < g. This is what frees a quotient from the lane.
  for (const IndexExpr::Term& term : rest.terms()) {
    const int64_t factor = std::gcd(term.coefficient, divisor);
    if (factor == 1) continue;
    const auto [multiple, small] = split(rest, factor);
    const Interval low_part = range_of(small);
    const int64_t carry = floor_quotient(low_part.min, factor);
    if (carry == floor_quotient(low_part.max, factor)) {
      return whole + floor_div(multiple + carry, divisor / factor);
    }
  }

  const auto [entry, is_new] = quotients_.try_emplace({rest, divisor}, atoms_.size());
  if (is_new) {
    atoms_.push_back(
        {Kind::quotient, {0, range.max / divisor}, rest, divisor, count_variables(rest)});
  }
  return whole + IndexExpr::of_atom(entry->second);
}

IndexExpr IndexSpace::scale(const IndexExpr& x, int64_t size, int64_t factor) {
  if (size == 1) return 0;
  if (magnitude_of(x) * factor <= kMaxScaledMagnitude) return x * factor;
  // An index outside its dimension is one whose element a pad or a concatenation discards.
  return clamp(x, size) * factor;
}

IndexExpr IndexSpace::clamp(const IndexExpr& x, int64_t size) {
  const auto [entry, is_new] = clamps_.try_emplace({x, size}, atoms_.size());
  if (is_new) atoms_.push_back({Kind::clamp, {0, size - 1}, x, 0, count_variables(x)});
  return IndexExpr::of_atom(entry->second);
}

IndexExpr IndexSpace::linearize(std::span<const IndexExpr> index, std::span<const int64_t> shape) {
  IndexExpr position;
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0; stride *= shape[d]) {
    position = position + scale(index[d], shape[d], stride);
  }
  return position;
}

Index IndexSpace::delinearize(const IndexExpr& position, std::span<const int64_t> shape) {
  Index index(shape.size());
  const size_t first =
      std::ranges::find_if(shape, [](int64_t n) { return n != 1; }) - shape.begin();
  if (first == shape.size()) return index;
  IndexExpr rest = position;
  int64_t stride = 1;
  for (size_t d = shape.size() - 1; d > first; --d) {
    // Dividing the last quotient keeps remainders recognisable; dividing afresh may shed a
    // variable.
    const IndexExpr nested = floor_div(rest, shape[d]);
    const IndexExpr flat = floor_div(position, stride *= shape[d]);
    const IndexExpr& quotient = count_variables(flat) < count_variables(nested) ? flat : nested;
    index[d] = rest - quotient * shape[d];
    rest = quotient;
  }
  index[first] = std::move(rest);
  return index;
}

double IndexSpace::count_variables(const IndexExpr& x) const {
  double count = 0;
  for (const IndexExpr::Term& term : x.terms()) count += atoms_[term.atom].variables;
  return count;
}

double IndexSpace::magnitude_of(const IndexExpr& x) const {
  double sum = std::abs(static_cast<double>(x.constant()));
  for (const auto [id, coefficient] : x.terms()) {
    const Interval range = atoms_[id].range;
    sum +=
        std::abs(static_cast<double>(coefficient)) * std::max({-range.min, range.max, int64_t{1}});
  }
  return sum;
}

}  // namespace weft
