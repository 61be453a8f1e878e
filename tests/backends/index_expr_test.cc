#include "weft/passes/analysis/index_expr.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "gtest/gtest.h"

namespace weft {
namespace {

using Kind = IndexSpace::Atom::Kind;

int64_t evaluate(const IndexSpace& space, const IndexExpr& x,
                 const std::vector<int64_t>& variables) {
  int64_t sum = x.constant();
  for (const auto [id, coefficient] : x.terms()) {
    const IndexSpace::Atom& atom = space.atom(id);
    if (atom.kind == Kind::variable) {
      sum += coefficient * variables[id];
      continue;
    }
    const int64_t operand = evaluate(space, atom.operand, variables);
    if (atom.kind == Kind::clamp) {
      sum += coefficient * std::clamp(operand, atom.range.min, atom.range.max);
      continue;
    }
    EXPECT_GE(operand, 0);  // Kernels divide without a sign.
    sum += coefficient * (operand / atom.divisor);
  }
  return sum;
}

TEST(IndexExpr, SimplifiesWithoutChangingValuesOrLeavingItsRange) {
  std::minstd_rand engine;
  const auto below = [&](int64_t limit) -> int64_t { return engine() % limit; };
  for (int trial = 0; trial < 2000; ++trial) {
    IndexSpace space;
    std::vector<int64_t> variables;
    for (int i = 0; i < 3; ++i) {
      const int64_t count = 1 + below(20);
      space.add_variable({0, count - 1});
      variables.push_back(below(count));
    }
    IndexExpr x;
    int64_t wanted = 0;
    for (int step = 0; step < 6; ++step) {
      const int64_t variable = below(3), factor = below(17) - 4, shift = below(9) - 4,
                    divisor = 1 + below(16);
      x = x * 2 + IndexExpr::of_atom(variable) * factor + shift;
      wanted = wanted * 2 + variables[variable] * factor + shift;
      const auto quotient = static_cast<int64_t>(std::floor(static_cast<double>(wanted) / divisor));
      const bool divides = below(2) == 0;
      x = divides ? space.floor_div(x, divisor) : space.mod(x, divisor);
      wanted = divides ? quotient : wanted - quotient * divisor;
      ASSERT_EQ(evaluate(space, x, variables), wanted);
      ASSERT_TRUE(
          (Interval{wanted, wanted}).is_within(space.range_of(x).min, space.range_of(x).max));
    }
  }
}

TEST(IndexExpr, OuterDimensionsDoNotDependOnTheLane) {
  IndexSpace space;
  const IndexExpr vector = IndexExpr::of_atom(space.add_variable({0, 14}));
  const int lane = space.add_variable({0, 7});
  const IndexExpr position = vector * 8 + IndexExpr::of_atom(lane);
  const std::vector<int64_t> shape = {5, 6, 4};
  const Index index = space.delinearize(position, shape);
  EXPECT_FALSE(space.divides(index[0], lane));
  EXPECT_EQ(space.linearize(index, shape), position);
}

TEST(IndexExpr, AChainOfTransposesDoesNotOverflow) {
  constexpr int64_t kRows = 3, kColumns = 100'000;
  for (const int64_t start : {0, 1, 77'777, 299'999}) {
    IndexSpace space;
    IndexExpr position = IndexExpr::of_atom(space.add_variable({0, kRows * kColumns - 1}));
    int64_t wanted = start;
    for (int round = 0; round < 9; ++round) {
      const Index index = space.delinearize(position, std::vector{kColumns, kRows});
      position = space.linearize(Index{index[1], index[0]}, std::vector{kRows, kColumns});
      wanted = wanted % kRows * kColumns + wanted / kRows;
      ASSERT_EQ(evaluate(space, position, {start}), wanted);
    }
  }
}

}  // namespace
}  // namespace weft
