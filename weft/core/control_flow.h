// Loops and branches on traced values. A body is traced, not run step by step, and may capture
// any tensor.

#pragma once

#include <functional>

#include "weft/core/tree.h"

namespace weft {

struct ScanOptions {
  std::optional<Exact<int64_t>> length;  // Needed only when xs has no leaves.
  bool reverse = false;                  // Visits the last slice first; ys stay in the order of xs.
  Exact<int> unroll = 1;                 // Steps in each iteration of the compiled loop.
  // The gradient keeps about 2 * sqrt(length) steps instead of all, and runs each step twice.
  bool checkpoint = false;
};

struct WhileOptions {
  // Allows reverse-mode gradients. A call that needs more steps fails.
  std::optional<Exact<int64_t>> max_steps;
};

namespace detail {

using TreePair = std::pair<AnyTree, AnyTree>;

TreePair scan(const std::function<TreePair(AnyTree, AnyTree)>& body, AnyTree init, AnyTree xs,
              const ScanOptions& options, SourceLocation where);
AnyTree while_loop(const std::function<Tensor(AnyTree)>& condition,
                   const std::function<AnyTree(AnyTree)>& body, AnyTree init,
                   const WhileOptions& options, SourceLocation where);
AnyTree fori_loop(const Operand& start, const Operand& stop,
                  const std::function<AnyTree(Tensor, AnyTree)>& body, AnyTree init);
AnyTree cond(const Operand& predicate, const std::function<AnyTree()>& if_true,
             const std::function<AnyTree()>& if_false);
AnyTree switch_case(const Operand& index, const std::vector<std::function<AnyTree()>>& branches);

AnyTree associative_scan(const std::function<AnyTree(AnyTree, AnyTree)>& combine, const AnyTree& xs,
                         int axis, bool reverse, SourceLocation where);

template <typename Result, typename F, typename... Args>
auto branch(const F& function, const Args&... args) {
  return [&] { return AnyTree::of<Result>(function(args...)); };
}

template <typename F, typename Carry, typename Xs>
concept ScanBodyFor =
    GivesAPair<F, Carry, Xs> &&
    std::is_convertible_v<std::tuple_element_t<0, CallResult<F, Carry, Xs>>, Carry>;

// `args` are passed as they are.
template <typename First, typename Other, typename... Args>
concept Branches =
    Takes<First, const Args&...> && Gives<Other, CallResult<First, const Args&...>, const Args&...>;

}  // namespace detail

// Runs {carry, y} = body(carry, x) for each x along the first axis of xs' leaves, and returns
// {the last carry, the ys stacked}. Use None() for an xs or y that is not wanted.
template <typename F, typename Init, typename Xs>
[[nodiscard]] auto scan(const F& body, Init init, Xs xs, const ScanOptions& options = {},
                        SourceLocation where = SourceLocation::current()) {
  using detail::AnyTree;
  using Carry = detail::TreeOf<Init>;
  constexpr bool kSuits = detail::ScanBodyFor<F, Carry, Xs>;
  static_assert(kSuits,
                "scan: the body must take (carry, x), with the types of init and xs, and return "
                "std::pair(carry, y). Use None() for no y");
  if constexpr (kSuits) {
    using Y = std::decay_t<std::tuple_element_t<1, detail::CallResult<F, Carry, Xs>>>;
    auto [last, ys] = detail::scan(
        [&](AnyTree carry, AnyTree x) {
          auto [next, y] = body(std::move(carry).take<Carry>(), std::move(x).take<Xs>());
          return detail::TreePair(AnyTree::of<Carry>(std::move(next)),
                                  AnyTree::of<Y>(std::move(y)));
        },
        AnyTree::of(Carry(std::move(init))), AnyTree::of(std::move(xs)), options, where);
    return std::pair(std::move(last).template take<Carry>(), std::move(ys).template take<Y>());
  }
}

// {x0, combine(x0, x1), combine(combine(x0, x1), x2), ...} along an axis of xs' leaves, in a number
// of steps that grows with the logarithm. `combine` must be associative, and takes many elements at
// once, along that axis. In reverse, its first argument holds the later ones.
template <typename F, typename Xs>
[[nodiscard]] auto associative_scan(const F& combine, Xs xs, Exact<int> axis = 0,
                                    bool reverse = false,
                                    SourceLocation where = SourceLocation::current()) {
  using detail::AnyTree;
  constexpr bool kSuits = detail::Gives<F, Xs, Xs, Xs>;
  static_assert(kSuits,
                "associative_scan: the function must take two arguments of the type of xs, and "
                "return a third");
  if constexpr (kSuits) {
    const auto step = [&](AnyTree a, AnyTree b) {
      return AnyTree::of<Xs>(combine(std::move(a).take<Xs>(), std::move(b).take<Xs>()));
    };
    return detail::associative_scan(step, AnyTree::of(std::move(xs)), axis, reverse, where)
        .template take<Xs>();
  }
}

// The results of function(x), stacked, for each x along the first axis, one after another.
template <typename F, typename Xs>
[[nodiscard]] auto map(const F& function, Xs xs, SourceLocation where = SourceLocation::current()) {
  constexpr bool kSuits = detail::Takes<F, Xs>;
  static_assert(kSuits,
                "map: the function must take one argument, of the type of xs, and return a tree");
  if constexpr (kSuits) {
    auto step = [&](None none, Xs x) { return std::pair(none, function(std::move(x))); };
    return scan(step, None(), std::move(xs), {}, where).second;
  }
}

// while (condition(carry)) carry = body(carry);
template <typename Condition, typename Body, typename Init>
[[nodiscard]] auto while_loop(const Condition& condition, const Body& body, Init init,
                              const WhileOptions& options = {},
                              SourceLocation where = SourceLocation::current()) {
  using detail::AnyTree;
  using Carry = detail::TreeOf<Init>;
  constexpr bool kSuits =
      detail::Gives<Condition, Tensor, Carry> && detail::Gives<Body, Carry, Carry>;
  static_assert(kSuits,
                "while_loop: the condition and the body must each take one carry, of the type of "
                "init. The condition must return a Tensor, and the body the next carry");
  if constexpr (kSuits) {
    return detail::while_loop(
               [&](AnyTree carry) { return condition(std::move(carry).take<Carry>()); },
               [&](AnyTree carry) {
                 return AnyTree::of<Carry>(body(std::move(carry).take<Carry>()));
               },
               AnyTree::of(Carry(std::move(init))), options, where)
        .template take<Carry>();
  }
}

// for (i = start; i < stop; ++i) carry = body(i, carry);
// It has a reverse-mode gradient if both bounds are C++ numbers.
template <typename Body, typename Init>
[[nodiscard]] auto fori_loop(const Operand& start, const Operand& stop, const Body& body,
                             Init init) {
  using detail::AnyTree;
  using Carry = detail::TreeOf<Init>;
  constexpr bool kSuits = detail::Gives<Body, Carry, Tensor, Carry>;
  static_assert(
      kSuits,
      "fori_loop: the body must take (Tensor i, carry), with the type of init, and return "
      "the next carry");
  if constexpr (kSuits) {
    auto step = [&](Tensor i, AnyTree carry) {
      return AnyTree::of<Carry>(body(std::move(i), std::move(carry).take<Carry>()));
    };
    return detail::fori_loop(start, stop, step, AnyTree::of(Carry(std::move(init))))
        .template take<Carry>();
  }
}

// predicate ? if_true(args...) : if_false(args...)
template <typename True, typename False, typename... Args>
[[nodiscard]] auto cond(const Operand& predicate, const True& if_true, const False& if_false,
                        const Args&... args) {
  constexpr bool kSuits = detail::Branches<True, False, Args...>;
  static_assert(kSuits,
                "cond: both branches must take the arguments that follow them, and return trees of "
                "one type");
  if constexpr (kSuits) {
    using Result = detail::CallResult<True, const Args&...>;
    return detail::cond(predicate, detail::branch<Result>(if_true, args...),
                        detail::branch<Result>(if_false, args...))
        .template take<Result>();
  }
}

// Calls the branch at `index`, which is clamped. Branches take no arguments.
template <typename First, typename... Rest>
[[nodiscard]] auto switch_case(const Operand& index, const First& first, const Rest&... rest) {
  constexpr bool kSuits = detail::Takes<First> && (detail::Branches<First, Rest> && ...);
  static_assert(kSuits,
                "switch_case: the branches must take no arguments, and return trees of one type");
  if constexpr (kSuits) {
    using Result = detail::CallResult<First>;
    return detail::switch_case(index,
                               {detail::branch<Result>(first), detail::branch<Result>(rest)...})
        .template take<Result>();
  }
}

// Writes a line to standard error each time the program gets here, with each {} in `format`
// replaced by a tensor.
void debug_print(std::string_view format, const std::vector<Operand>& tensors = {},
                 SourceLocation where = SourceLocation::current());

// Makes the program's call throw `message`, unless every element of `predicate` is true. The
// call's donated arguments then keep their values.
void check_that(const Operand& predicate, std::string_view message);

}  // namespace weft
