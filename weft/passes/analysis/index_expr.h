// Symbolic indices. A fusion reads its operands through chains of reshapes, transposes and slices;
// kept as linear expressions, most of the arithmetic in such a chain cancels, and what is left
// shows whether an access is contiguous, constant or scattered.

#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "llvm/ADT/SmallVector.h"

namespace weft {

// The lengths that a dimension can be cut into.
llvm::SmallVector<int64_t> divisors_descending(int64_t most);

// Both ends are included.
struct Interval {
  int64_t min, max;

  bool is_within(int64_t low, int64_t high) const { return min >= low && max <= high; }
};

// constant + the sum of coefficient * atom. The atoms belong to an IndexSpace.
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
    enum class Kind : uint8_t {
      variable,
      quotient,  // Of `operand`, which is never negative, by `divisor`.
      clamp,     // `operand` where that is within `range`, and otherwise the range's end.
    };

    Kind kind;
    Interval range;
    IndexExpr operand;
    int64_t divisor = 0;
    double variables = 1;  // How often one occurs in it, were it written out.
  };

  int add_variable(Interval range);
  Index add_variables(std::span<const int64_t> shape);  // One that runs over each dimension.
  const Atom& atom(int id) const { return atoms_[id]; }

  Interval range_of(const IndexExpr& x) const;
  // Whether `atom` occurs within one of x's other atoms.
  bool divides(const IndexExpr& x, int atom) const;

  IndexExpr floor_div(const IndexExpr& x, int64_t divisor);
  IndexExpr mod(const IndexExpr& x, int64_t divisor) { return x - floor_div(x, divisor) * divisor; }

  // x where that is within [0, size), and otherwise something that is.
  IndexExpr clamp(const IndexExpr& x, int64_t size);
  // x * factor, for an index into a dimension of `size`. Along a chain of views that do not cancel,
  // coefficients and ranges multiply. Before they could overflow, x becomes an atom of its own.
  IndexExpr scale(const IndexExpr& x, int64_t size, int64_t factor);

  // The position in row-major order, and back.
  IndexExpr linearize(std::span<const IndexExpr> index, std::span<const int64_t> shape);
  Index delinearize(const IndexExpr& position, std::span<const int64_t> shape);

 private:
  double count_variables(const IndexExpr& x) const;
  // Bounds x's coefficients, and any partial sum of its terms.
  double magnitude_of(const IndexExpr& x) const;

  std::deque<Atom> atoms_;
  std::map<std::pair<IndexExpr, int64_t>, int> quotients_, clamps_;
};

}  // namespace weft
