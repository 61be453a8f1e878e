#pragma once

#include <functional>

#include "weft/core/tree.h"

namespace weft {

struct InAxes : std::vector<std::optional<int>> {
  InAxes() = default;
  InAxes(vector axes) : vector(std::move(axes)) {}
  InAxes(std::initializer_list<std::optional<Exact<int>>> axes)
      : vector(axes.begin(), axes.end()) {}
};

struct VmapOptions {
  // The axis to map over in the leaves of each argument; std::nullopt passes one whole to every
  // lane. By default it is the first axis of all.
  InAxes in_axes;
  Exact<int> out_axis = 0;
};

namespace detail {

// `arguments` is a tuple, whose elements have `leaf_counts` leaves.
AnyTree vmap(const std::function<AnyTree(AnyTree)>& function, AnyTree arguments,
             const std::vector<size_t>& leaf_counts, const VmapOptions& options,
             SourceLocation where);

// `transform` has the type of the function above.
template <typename Transform, typename F>
auto mapping(Transform* transform, F function, VmapOptions options, SourceLocation where) {
  return Transformed([transform, function = std::move(function), options = std::move(options),
                      where]<typename... Args>(const Args&... args) {
    constexpr bool kSuits = Takes<F, TreeOf<Args>...>;
    static_assert(kSuits,
                  "vmap, pmap: the function must take these arguments, and return a tree. A number "
                  "arrives as a Tensor");
    if constexpr (kSuits) {
      using Arguments = std::tuple<TreeOf<Args>...>;
      auto one_slice = [&](AnyTree slice) {
        return AnyTree::of(std::apply(function, std::move(slice).take<Arguments>()));
      };
      return transform(one_slice, AnyTree::of(Arguments(args...)),
                       {flatten_tree(TreeOf<Args>(args)).leaves.size()...}, options, where)
          .template take<CallResult<F, TreeOf<Args>...>>();
    }
  });
}

}  // namespace detail

// The function that applies `function` to each slice (a lane) of its arguments at once, and stacks
// the results. Loops and branches inside may go differently in each lane.
template <typename F>
auto vmap(F function, VmapOptions options = {}, SourceLocation where = SourceLocation::current()) {
  return detail::mapping(detail::vmap, std::move(function), std::move(options), where);
}

}  // namespace weft
