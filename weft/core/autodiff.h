// Derivatives of functions from trees to trees. Leaves that are not floats get zeros.

#pragma once

#include <functional>

#include "weft/core/tree.h"

namespace weft {
namespace detail {

using TreeFunction = std::function<AnyTree(AnyTree)>;

// The function's result and the gradient of its first leaf.
std::pair<AnyTree, AnyTree> value_and_grad(const TreeFunction& function, AnyTree primals,
                                           SourceLocation where);

// The function's result, and a map from the cotangents of its first leaves to those of `primals`.
std::pair<AnyTree, TreeFunction> vjp(const TreeFunction& function, AnyTree primals);

// The function's result and its tangent.
std::pair<AnyTree, AnyTree> jvp(const TreeFunction& function, AnyTree primals, AnyTree tangents,
                                SourceLocation where);

// `function` gives its result and its pullback.
AnyTree custom_vjp(const std::function<std::pair<AnyTree, TreeFunction>(AnyTree)>& function,
                   AnyTree primals, SourceLocation where);

AnyTree checkpoint(const std::function<AnyTree()>& function, SourceLocation where);

enum class Mode { kForward, kReverse };
Tensor jacobian(const std::function<Tensor(Tensor)>& function, const Tensor& x, Mode mode,
                SourceLocation where);

template <typename F>
auto jacobian_of(F function, Mode mode, SourceLocation where) {
  return Transformed([function = std::move(function), mode, where]<typename X, typename... Rest>(
                         const X& x, const Rest&... rest) {
    constexpr bool kSuits =
        std::is_same_v<TreeOf<X>, Tensor> && Gives<F, Tensor, Tensor, const Rest&...>;
    static_assert(kSuits,
                  "jacobian, hessian: the function must take these arguments, of which the first "
                  "is a Tensor, and return a Tensor");
    if constexpr (kSuits) {
      return jacobian([&](Tensor at) { return function(std::move(at), rest...); }, Tensor(x), mode,
                      where);
    }
  });
}

// Calls `function` with `args`, of which those at kChosen are replaced by `chosen`. The result is
// void if it cannot take them.
template <int... kChosen, typename F, typename Chosen, typename... Args>
auto call_replacing(const F& function, Chosen chosen, const Args&... args) {
  auto pick = [&]<int kPosition>(const auto& argument) -> decltype(auto) {
    constexpr int kPositions[] = {kChosen...};
    constexpr size_t kSlot = [&] {
      size_t slot = 0;
      while (slot < sizeof...(kChosen) && kPositions[slot] != kPosition) ++slot;
      return slot;
    }();
    if constexpr (kSlot < sizeof...(kChosen)) {
      return std::get<kSlot>(std::move(chosen));
    } else if constexpr (Arithmetic<decltype(argument)> &&
                         std::is_invocable_v<const F&, TreeOf<Args>...>) {
      return Tensor(argument);
    } else {
      return argument;
    }
  };
  auto call = [&]<typename... Picked>(Picked&&... picked) {
    if constexpr (Takes<F, Picked...>) return function(std::forward<Picked>(picked)...);
  };
  return [&]<int... kAll>(std::integer_sequence<int, kAll...>) {
    return call(pick.template operator()<kAll>(args)...);
  }(std::make_integer_sequence<int, sizeof...(Args)>());
}

// The arguments at kChosen, as a tuple of trees.
template <int... kChosen, typename... Args>
auto choose(const Args&... args) {
  return std::tuple<TreeOf<std::tuple_element_t<kChosen, std::tuple<const Args&...>>>...>(
      std::get<kChosen>(std::tie(args...))...);
}

template <typename... Trees>
auto unwrap_single(std::tuple<Trees...> trees) {
  if constexpr (sizeof...(Trees) == 1) {
    return std::get<0>(std::move(trees));
  } else {
    return trees;
  }
}

template <typename Cotangent, typename Primals>
struct Pullback {
  [[nodiscard]] Primals operator()(Cotangent cotangent) const {
    return untyped(AnyTree::of(std::move(cotangent))).template take<Primals>();
  }

  TreeFunction untyped;
};

template <typename Primals, typename F>
TreeFunction on_tuple(const F& function) {
  return [&function](AnyTree primals) {
    return AnyTree::of(std::apply(function, std::move(primals).take<Primals>()));
  };
}

template <typename F, typename... Args>
using ResultOf = CallResult<F, TreeOf<Args>...>;

// The result of value_and_grad or, without kWithValue, of grad.
template <bool kWithValue, int... kChosen, typename F, typename... Args>
auto gradient_at(const F& function, SourceLocation where, const Args&... args) {
  using Chosen = decltype(choose<kChosen...>(args...));
  auto of_chosen = [&](Chosen chosen) {
    return call_replacing<kChosen...>(function, std::move(chosen), args...);
  };
  using Result = CallResult<decltype(of_chosen), Chosen>;
  constexpr bool kSuits =
      std::is_same_v<Result, Tensor> || (kWithValue ? std::is_class_v<Result> : IsTuple<Result>);
  static_assert(
      kSuits,
      "grad: the function must take these arguments, and return a Tensor or "
      "std::pair(Tensor, auxiliary tree). A number to differentiate by arrives as a Tensor");
  if constexpr (kSuits) {
    std::pair<AnyTree, AnyTree> both = value_and_grad(
        [&](AnyTree chosen) { return AnyTree::of(of_chosen(std::move(chosen).take<Chosen>())); },
        AnyTree::of(choose<kChosen...>(args...)), where);
    Result value = std::move(both.first).take<Result>();
    auto gradient = unwrap_single(std::move(both.second).take<Chosen>());
    if constexpr (kWithValue) {
      return std::pair(std::move(value), std::move(gradient));
    } else if constexpr (std::is_same_v<Result, Tensor>) {
      return gradient;
    } else {
      return std::pair(std::move(gradient), std::get<1>(std::move(value)));
    }
  }
}

template <bool kWithValue, int... kChosen, typename F>
auto gradient_of(F function, SourceLocation where) {
  return Transformed([function = std::move(function), where](const auto&... args) {
    constexpr bool kSuits = ((kChosen >= 0 && kChosen < int{sizeof...(args)}) && ...);
    static_assert(kSuits, "grad: the call lacks an argument to differentiate by");
    if constexpr (kSuits) return gradient_at<kWithValue, kChosen...>(function, where, args...);
  });
}

template <typename F, typename... Trees>
concept GivesAPullback =
    GivesAPair<F, Trees...> && requires(const CallResult<F, Trees...>& both,
                                        std::decay_t<decltype(std::get<0>(both))> result) {
      std::tuple<Trees...>(std::get<1>(both)(std::move(result)));
    };

}  // namespace detail

// The function that returns {function's result, gradient}. `function` returns a float scalar, or a
// pair of one and an auxiliary tree. The gradient is by the first argument; value_and_grad<0, 2>
// chooses others, and gives a tuple of gradients. The remaining arguments may have any type.
template <int kFirst = 0, int... kMore, typename F>
auto value_and_grad(F function, SourceLocation where = SourceLocation::current()) {
  return detail::gradient_of</*kWithValue=*/true, kFirst, kMore...>(std::move(function), where);
}

// The same without the value: it returns the gradient, or {gradient, auxiliary tree}.
template <int kFirst = 0, int... kMore, typename F>
auto grad(F function, SourceLocation where = SourceLocation::current()) {
  return detail::gradient_of</*kWithValue=*/false, kFirst, kMore...>(std::move(function), where);
}

// {function(primals...), pullback}. The pullback maps a cotangent of the result to a tuple with
// one for each primal, and may be called any number of times.
template <typename F, typename... Args>
[[nodiscard]] auto vjp(const F& function, const Args&... primals) {
  constexpr bool kSuits = detail::Takes<F, detail::TreeOf<Args>...>;
  static_assert(kSuits, "vjp: the function must take the primals, and return a tree");
  if constexpr (kSuits) {
    using Primals = std::tuple<detail::TreeOf<Args>...>;
    using Result = detail::ResultOf<F, Args...>;
    auto [value, pullback] =
        detail::vjp(detail::on_tuple<Primals>(function), detail::AnyTree::of(Primals(primals...)));
    return std::pair(std::move(value).template take<Result>(),
                     detail::Pullback<Result, Primals>{std::move(pullback)});
  }
}

// For a function that returns {result, auxiliary tree}: {result, pullback, auxiliary tree}.
template <typename F, typename... Args>
[[nodiscard]] auto vjp_with_aux(const F& function, const Args&... primals) {
  constexpr bool kSuits = detail::GivesAPair<F, detail::TreeOf<Args>...>;
  static_assert(kSuits,
                "vjp_with_aux: the function must take the primals, and return std::pair(result, "
                "auxiliary tree)");
  if constexpr (kSuits) {
    using Primals = std::tuple<detail::TreeOf<Args>...>;
    auto [value, pullback] =
        detail::vjp(detail::on_tuple<Primals>(function), detail::AnyTree::of(Primals(primals...)));
    auto [result, aux] = std::move(value).template take<detail::ResultOf<F, Args...>>();
    return std::tuple(std::move(result),
                      detail::Pullback<decltype(result), Primals>{std::move(pullback)},
                      std::move(aux));
  }
}

// {function(primal), its derivative in the direction `tangent`}, by forward mode.
template <typename F, typename Primal>
[[nodiscard]] auto jvp(const F& function, const Primal& primal,
                       const detail::TreeOf<Primal>& tangent,
                       SourceLocation where = SourceLocation::current()) {
  using detail::AnyTree;
  using Tree = detail::TreeOf<Primal>;
  constexpr bool kSuits = detail::Takes<F, Tree>;
  static_assert(kSuits, "jvp: the function must take the primal alone, and return a tree");
  if constexpr (kSuits) {
    using Result = detail::ResultOf<F, Primal>;
    auto [value, derivative] =
        detail::jvp([&](AnyTree at) { return AnyTree::of(function(std::move(at).take<Tree>())); },
                    AnyTree::of(Tree(primal)), AnyTree::of(tangent), where);
    return std::pair(std::move(value).template take<Result>(),
                     std::move(derivative).template take<Result>());
  }
}

// The derivative of a function from a tensor x to a tensor y, with y's axes and then x's. Further
// arguments are passed through. Reverse mode costs a pass for each element of y, and forward mode
// one for each of x; the passes are batched.
template <typename F>
auto jacobian(F function, SourceLocation where = SourceLocation::current()) {
  return detail::jacobian_of(std::move(function), detail::Mode::kReverse, where);
}
template <typename F>
auto forward_jacobian(F function, SourceLocation where = SourceLocation::current()) {
  return detail::jacobian_of(std::move(function), detail::Mode::kForward, where);
}
template <typename F>
auto hessian(F function, SourceLocation where = SourceLocation::current()) {
  return forward_jacobian(jacobian(std::move(function), where), where);
}

// A function with a derivative of the user's own. `function` returns {result, pullback}, where the
// pullback maps a cotangent of the result to one for the only argument, or to a tuple of them.
template <typename F>
auto custom_vjp(F function, SourceLocation where = SourceLocation::current()) {
  return detail::Transformed(
      [function = std::move(function), where]<typename... Args>(const Args&... args) {
        constexpr bool kSuits = detail::GivesAPullback<F, detail::TreeOf<Args>...>;
        static_assert(
            kSuits,
            "custom_vjp: the function must take these arguments, and return std::pair(result, "
            "pullback). The pullback maps the result's cotangent to one for each argument");
        if constexpr (kSuits) {
          using detail::AnyTree;
          using Primals = std::tuple<detail::TreeOf<Args>...>;
          using Result = std::decay_t<std::tuple_element_t<0, detail::ResultOf<F, Args...>>>;
          auto forward = [&](AnyTree primals) {
            auto both = std::apply(function, std::move(primals).take<Primals>());
            detail::TreeFunction pullback = [rule = std::get<1>(both)](AnyTree cotangent) {
              return AnyTree::of(Primals(rule(std::move(cotangent).take<Result>())));
            };
            return std::pair(AnyTree::of<Result>(std::get<0>(both)), std::move(pullback));
          };
          return detail::custom_vjp(forward, AnyTree::of(Primals(args...)), where)
              .template take<Result>();
        }
      });
}

// The same function, whose gradient runs it again instead of keeping the values inside it.
template <typename F>
auto checkpoint(F function, SourceLocation where = SourceLocation::current()) {
  return detail::Transformed([function = std::move(function),
                              where]<typename... Args>(const Args&... args) {
    constexpr bool kSuits = detail::Takes<F, const Args&...>;
    static_assert(kSuits, "checkpoint: the function must take these arguments, and return a tree");
    if constexpr (kSuits) {
      return detail::checkpoint([&] { return detail::AnyTree::of(function(args...)); }, where)
          .template take<detail::CallResult<F, const Args&...>>();
    }
  });
}

}  // namespace weft
