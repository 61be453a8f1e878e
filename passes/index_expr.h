// Symbolic indices. A fusion reads its operands through chains of reshapes, transposes and slices;
// kept as linear expressions, most of the arithmetic in such a chain cancels, and what is left
// shows whether an access is contiguous, constant or scattered.

#ifndef WEFT_PASSES_INDEX_EXPR_H_
#define WEFT_PASSES_INDEX_EXPR_H_

#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

namespace weft {

// Both ends are included.
struct Interval {
  int64_t min, max;

  bool is_within(int64_t low, int64_t high) const { return min >= low && max <= high; }
};

// constant + the sum of coefficient * atom. An atom is a variable or a quotient of an IndexSpace.
// A remainder is spelled x - d * (x / d), so that splitting an index and joining it again cancels.
class IndexExpr {
 public:
  struct Term {
    int atom;
    int64_t coefficient;
    auto operator<=>(const Term&) const = default;
  };

  IndexExpr(int64_t constant = 0) : constant_(constant) {}
  static IndexExpr of_atom(int atom);

  int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }  // By atom; no coefficient is zero.
  int64_t coefficient_of(int atom) const;
  IndexExpr without(int atom) const { return *this - of_atom(atom) * coefficient_of(atom); }

  friend IndexExpr operator+(const IndexExpr& a, const IndexExpr& b);
  friend IndexExpr operator*(IndexExpr a, int64_t factor);
  friend IndexExpr operator-(const IndexExpr& a, const IndexExpr& b) { return a + b * -1; }
  auto operator<=>(const IndexExpr&) const = default;

 private:
  int64_t constant_;
  std::vector<Term> terms_;
};

using Index = std::vector<IndexExpr>;

// Owns atoms, and knows their ranges.
class IndexSpace {
 public:
  struct Atom {
    Interval range;
    IndexExpr dividend;   // Never negative.
    int64_t divisor = 0;  // Zero for a variable.
  };

  int add_variable(Interval range);
  Index add_variables(std::span<const int64_t> shape);  // One that runs over each dimension.
  const Atom& atom(int id) const { return atoms_[id]; }

  Interval range_of(const IndexExpr& x) const;
  // Whether `atom` occurs within one of x's quotients.
  bool divides(const IndexExpr& x, int atom) const;

  IndexExpr floor_div(const IndexExpr& x, int64_t divisor);
  IndexExpr mod(const IndexExpr& x, int64_t divisor) { return x - floor_div(x, divisor) * divisor; }

  // The position in row-major order, and back.
  static IndexExpr linearize(std::span<const IndexExpr> index, std::span<const int64_t> shape);
  Index delinearize(const IndexExpr& position, std::span<const int64_t> shape);

 private:
  int count_variables(const IndexExpr& x) const;

  std::deque<Atom> atoms_;
  std::map<std::pair<IndexExpr, int64_t>, int> quotients_;
};

}  // namespace weft

#endif  // WEFT_PASSES_INDEX_EXPR_H_
