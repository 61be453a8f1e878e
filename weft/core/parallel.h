// Work on several devices: the threads that --devices allows, or the processes of mpirun.

#pragma once

#include "weft/core/vmap.h"

namespace weft {

// Among the processes that mpirun started: 0 of 1 without it.
int process_index();
int process_count();

// Has jit split `x` between the devices along `axis`, and whatever is computed from it likewise.
// Mark an argument before the call, or any tensor within the function. It changes no value.
Tensor shard(const Operand& x, Exact<int> axis = 0);

// The collectives span the devices of the pmap around them, or else all processes. Every one of
// those must reach them, in the same order.

int axis_size();
Tensor axis_index(SourceLocation where = SourceLocation::current());  // An i32.

Tensor psum(const Operand& x);
Tensor pmean(const Operand& x);
Tensor pmax(const Operand& x);
Tensor pmin(const Operand& x);
// Every device's `x`, concatenated along `axis`.
Tensor all_gather(const Operand& x, Exact<int> axis = 0);
// This device's part of psum(x), which is cut equally along `axis`.
Tensor reduce_scatter(const Operand& x, Exact<int> axis = 0);
// The `x` of device `root`.
Tensor pbroadcast(const Operand& x, Exact<int> root = 0);

// Of each leaf of a tree, such as a gradient.
template <typename Tree>
  requires(!std::convertible_to<Tree, Operand>)
[[nodiscard]] Tree psum(const Tree& tree, SourceLocation where = SourceLocation::current()) {
  return tree_map([&](const Tensor& leaf) { return psum(Operand(leaf, where)); }, tree);
}
template <typename Tree>
  requires(!std::convertible_to<Tree, Operand>)
[[nodiscard]] Tree pmean(const Tree& tree, SourceLocation where = SourceLocation::current()) {
  return tree_map([&](const Tensor& leaf) { return pmean(Operand(leaf, where)); }, tree);
}

namespace detail {

AnyTree pmap(const std::function<AnyTree(AnyTree)>& function, AnyTree arguments,
             const std::vector<size_t>& leaf_counts, const VmapOptions& options,
             SourceLocation where);

}  // namespace detail

// Like vmap, but each slice runs on a device of its own, and they may use collectives. Put jit
// around it to trace it only once.
template <typename F>
auto pmap(F function, VmapOptions options = {}, SourceLocation where = SourceLocation::current()) {
  return detail::mapping(detail::pmap, std::move(function), std::move(options), where);
}

}  // namespace weft
