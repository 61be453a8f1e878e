// Optimizers as pure functions of trees: update() returns new parameters and a new state. Call it
// in the same jit as the gradient, and move both into that, so that they are updated in place.
// Leaves that are not floats stay as they are. The state of 16-bit parameters is kept in f32, and
// includes what rounding has taken from them, so that small updates add up.

#pragma once

#include <functional>

#include "weft/core/tree.h"
#include "weft/optim/schedule.h"

namespace weft::optim {

// Whether weight decay applies to the parameter with this dotted name.
using DecayMask = std::function<bool(const std::string& name, const Tensor& parameter)>;

struct AdamWOptions {
  Schedule learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  DecayMask decay_mask = {};  // By default every parameter decays.
  double clip_norm = 0;       // A bound on the gradient's global norm. At 0 no norm is computed.
};

struct SgdOptions {
  Schedule learning_rate = 1e-2;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;  // Added to the gradient, as in PyTorch.
  DecayMask decay_mask = {};
  double clip_norm = 0;
};

// For each 16-bit parameter, by name: its exact value less the rounded one that the tree holds.
struct Remainders : std::map<std::string, Tensor> {
  static constexpr bool kZeroIfNotSaved = true;
};

template <typename Params>
struct AdamWState {
  Tensor step;  // The number of updates made.
  Params mean, mean_square;
  Remainders remainders = {};
  WEFT_FIELDS(step, mean, mean_square, remainders);
};

template <typename Params>
struct SgdState {
  Tensor step;
  std::optional<Params> velocity;  // Only with momentum.
  Remainders remainders = {};
  WEFT_FIELDS(step, velocity, remainders);
};

namespace detail {

using weft::detail::FlatTree;

Tensor global_norm(const std::vector<Tensor>& leaves);
void clip_by_global_norm(std::vector<Tensor>& leaves, const Operand& limit);
Tensor zero_state(const Tensor& parameter);
Remainders zero_remainders(const FlatTree& params);

template <typename Tree>
FlatTree named_leaves(const Tree& tree) {
  return weft::detail::flatten_tree(tree, /*with_names=*/true);
}

}  // namespace detail

// The Euclidean norm of all leaves together.
template <typename Tree>
Tensor global_norm(const Tree& tree, SourceLocation where = SourceLocation::current()) {
  const CallSite site("global_norm", where);
  return detail::global_norm(leaves(tree));
}

// The tree, scaled down if need be to a global norm of `limit`.
template <typename Tree>
[[nodiscard]] Tree clip_by_global_norm(Tree tree, const Operand& limit) {
  const CallSite site("clip_by_global_norm", limit.where());
  std::vector<Tensor> clipped = leaves(tree);
  detail::clip_by_global_norm(clipped, limit);
  return with_leaves(std::move(tree), std::move(clipped));
}

// Adam with decoupled weight decay, as torch.optim.AdamW and optax.adamw define it.
class AdamW {
 public:
  explicit AdamW(AdamWOptions options = {});

  template <typename Params>
  [[nodiscard]] AdamWState<Params> init(const Params& params,
                                        SourceLocation where = SourceLocation::current()) const {
    const CallSite site("init", where);
    return {tensor<int32_t>({0}, {}), tree_map(detail::zero_state, params),
            tree_map(detail::zero_state, params),
            detail::zero_remainders(detail::named_leaves(params))};
  }

  // `learning_rate` takes the schedule's place, for a rate that the caller decides at each step.
  template <typename Params>
  [[nodiscard]] std::pair<Params, AdamWState<Params>> update(
      Params params, const Params& grads, AdamWState<Params> state,
      const std::optional<Operand>& learning_rate = {},
      SourceLocation where = SourceLocation::current()) const {
    using detail::named_leaves;
    const CallSite site("update", where);
    apply(named_leaves(params), named_leaves(grads), named_leaves(state.mean),
          named_leaves(state.mean_square), state.remainders, state.step, learning_rate);
    return {std::move(params), std::move(state)};
  }

 private:
  void apply(const detail::FlatTree& params, const detail::FlatTree& gradient,
             const detail::FlatTree& means, const detail::FlatTree& mean_squares,
             Remainders& remainders, Tensor& step,
             const std::optional<Operand>& learning_rate) const;

  AdamWOptions options_;
};

// Gradient descent, as torch.optim.SGD defines it.
class Sgd {
 public:
  explicit Sgd(SgdOptions options = {});

  template <typename Params>
  [[nodiscard]] SgdState<Params> init(const Params& params,
                                      SourceLocation where = SourceLocation::current()) const {
    const CallSite site("init", where);
    SgdState<Params> state{
        tensor<int32_t>({0}, {}), {}, detail::zero_remainders(detail::named_leaves(params))};
    if (options_.momentum != 0) state.velocity = tree_map(detail::zero_state, params);
    return state;
  }

  template <typename Params>
  [[nodiscard]] std::pair<Params, SgdState<Params>> update(
      Params params, const Params& grads, SgdState<Params> state,
      const std::optional<Operand>& learning_rate = {},
      SourceLocation where = SourceLocation::current()) const {
    using detail::named_leaves;
    const CallSite site("update", where);
    apply(named_leaves(params), named_leaves(grads), named_leaves(state.velocity), state.remainders,
          state.step, learning_rate);
    return {std::move(params), std::move(state)};
  }

 private:
  void apply(const detail::FlatTree& params, const detail::FlatTree& gradient,
             const detail::FlatTree& velocities, Remainders& remainders, Tensor& step,
             const std::optional<Operand>& learning_rate) const;

  SgdOptions options_;
};

}  // namespace weft::optim
