// Derivatives of functions from trees to trees. Leaves that are not floats get zeros.

#ifndef WEFT_CORE_AUTODIFF_H_
#define WEFT_CORE_AUTODIFF_H_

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
  return [function = std::move(function), mode, where](const auto& x, const auto&... rest) {
    return jacobian([&](Tensor at) { return function(std::move(at), rest...); }, Tensor(x), mode,
                    where);
  };
}

// Calls `function` with `args`, of which those at kChosen are replaced by `chosen`.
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
  return [&]<int... kAll>(std::integer_sequence<int, kAll...>) {
    return function(pick.template operator()<kAll>(args)...);
  }(std::make_integer_sequence<int, sizeof...(Args)>());
}

// The arguments at kChosen, as a tuple of trees.
template <int... kChosen, typename... Args>
auto choose(const Args&... args) {
  static_assert(((kChosen >= 0 && kChosen < sizeof...(Args)) && ...), "no such argument");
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
auto typed_pullback(TreeFunction pullback) {
  return [pullback = std::move(pullback)](Cotangent cotangent) {
    return pullback(AnyTree::of(std::move(cotangent))).template take<Primals>();
  };
}

template <typename Primals, typename F>
TreeFunction on_tuple(const F& function) {
  return [&function](AnyTree primals) {
    return AnyTree::of(std::apply(function, std::move(primals).take<Primals>()));
  };
}

template <typename F, typename... Args>
using ResultOf = std::decay_t<std::invoke_result_t<const F&, TreeOf<Args>...>>;

}  // namespace detail

// The function that returns {function's result, gradient}. `function` returns a float scalar, or a
// pair of one and an auxiliary tree. The gradient is by the first argument; value_and_grad<0, 2>
// chooses others, and gives a tuple of gradients. The remaining arguments may have any type.
template <int kFirst = 0, int... kMore, typename F>
auto value_and_grad(F function, SourceLocation where = SourceLocation::current()) {
  return [function = std::move(function), where](const auto&... args) {
    using Chosen = decltype(detail::choose<kFirst, kMore...>(args...));
    auto of_chosen = [&](Chosen chosen) {
      return detail::call_replacing<kFirst, kMore...>(function, std::move(chosen), args...);
    };
    using Result = std::invoke_result_t<decltype(of_chosen), Chosen>;
    auto [value, gradient] = detail::value_and_grad(
        [&](detail::AnyTree chosen) {
          return detail::AnyTree::of(of_chosen(std::move(chosen).take<Chosen>()));
        },
        detail::AnyTree::of(detail::choose<kFirst, kMore...>(args...)), where);
    return std::pair(std::move(value).template take<Result>(),
                     detail::unwrap_single(std::move(gradient).template take<Chosen>()));
  };
}

// The same without the value: it returns the gradient, or {gradient, auxiliary tree}.
template <int kFirst = 0, int... kMore, typename F>
auto grad(F function, SourceLocation where = SourceLocation::current()) {
  return
      [both = value_and_grad<kFirst, kMore...>(std::move(function), where)](const auto&... args) {
        auto [value, gradient] = both(args...);
        if constexpr (std::is_same_v<decltype(value), Tensor>) {
          return std::move(gradient);
        } else {
          return std::pair(std::move(gradient), std::get<1>(std::move(value)));
        }
      };
}

// {function(primals...), pullback}. The pullback maps a cotangent of the result to a tuple with
// one for each primal, and may be called any number of times.
template <typename F, typename... Args>
auto vjp(const F& function, const Args&... primals) {
  using Primals = std::tuple<detail::TreeOf<Args>...>;
  using Result = detail::ResultOf<F, Args...>;
  auto [value, pullback] =
      detail::vjp(detail::on_tuple<Primals>(function), detail::AnyTree::of(Primals(primals...)));
  return std::pair(std::move(value).template take<Result>(),
                   detail::typed_pullback<Result, Primals>(std::move(pullback)));
}

// For a function that returns {result, auxiliary tree}: {result, pullback, auxiliary tree}.
template <typename F, typename... Args>
auto vjp_with_aux(const F& function, const Args&... primals) {
  using Primals = std::tuple<detail::TreeOf<Args>...>;
  auto [value, pullback] =
      detail::vjp(detail::on_tuple<Primals>(function), detail::AnyTree::of(Primals(primals...)));
  auto [result, aux] = std::move(value).template take<detail::ResultOf<F, Args...>>();
  return std::tuple(std::move(result),
                    detail::typed_pullback<decltype(result), Primals>(std::move(pullback)),
                    std::move(aux));
}

// {function(primal), its derivative in the direction `tangent`}, by forward mode.
template <typename F, typename Primal>
auto jvp(const F& function, const Primal& primal, const detail::TreeOf<Primal>& tangent,
         SourceLocation where = SourceLocation::current()) {
  using detail::AnyTree;
  using Tree = detail::TreeOf<Primal>;
  using Result = detail::ResultOf<F, Primal>;
  auto [value, derivative] =
      detail::jvp([&](AnyTree at) { return AnyTree::of(function(std::move(at).take<Tree>())); },
                  AnyTree::of(Tree(primal)), AnyTree::of(tangent), where);
  return std::pair(std::move(value).template take<Result>(),
                   std::move(derivative).template take<Result>());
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
  return [function = std::move(function), where]<typename... Args>(const Args&... args) {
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
  };
}

// The same function, whose gradient runs it again instead of keeping the values inside it.
template <typename F>
auto checkpoint(F function, SourceLocation where = SourceLocation::current()) {
  return [function = std::move(function), where](const auto&... args) {
    return detail::checkpoint([&] { return detail::AnyTree::of(function(args...)); }, where)
        .template take<std::decay_t<decltype(function(args...))>>();
  };
}

}  // namespace weft

#endif  // WEFT_CORE_AUTODIFF_H_
