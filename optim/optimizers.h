// Optimizers as pure functions of trees: update() returns new parameters and a new state. Call it
// in the same jit as the gradient, and move both into that, so that they are updated in place.
// Leaves that are not floats stay as they are. The state of 16-bit parameters is kept in f32.

#ifndef WEFT_OPTIM_OPTIMIZERS_H_
#define WEFT_OPTIM_OPTIMIZERS_H_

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

template <typename Params>
struct AdamWState {
  Tensor step;  // The number of updates made.
  Params mean, mean_square;
  WEFT_FIELDS(step, mean, mean_square);
};

template <typename Params>
struct SgdState {
  Tensor step;
  std::optional<Params> velocity;  // Only with momentum.
  WEFT_FIELDS(step, velocity);
};

namespace detail {

using weft::detail::FlatTree;

Tensor global_norm(const std::vector<Tensor>& leaves);
void clip_by_global_norm(std::vector<Tensor>& leaves, const Operand& limit);
Tensor zero_state(const Tensor& parameter);

}  // namespace detail

// The Euclidean norm of all leaves together.
template <typename Tree>
Tensor global_norm(const Tree& tree) {
  return detail::global_norm(leaves(tree));
}

// The tree, scaled down if need be to a global norm of `limit`.
template <typename Tree>
Tree clip_by_global_norm(Tree tree, const Operand& limit) {
  std::vector<Tensor> clipped = leaves(tree);
  detail::clip_by_global_norm(clipped, limit);
  return with_leaves(std::move(tree), std::move(clipped));
}

// Adam with decoupled weight decay, as torch.optim.AdamW and optax.adamw define it.
class AdamW {
 public:
  explicit AdamW(AdamWOptions options = {});

  template <typename Params>
  AdamWState<Params> init(const Params& params) const {
    return {tensor<int32_t>({0}, {}), tree_map(detail::zero_state, params),
            tree_map(detail::zero_state, params)};
  }

  // `learning_rate` takes the schedule's place, for a rate that the caller decides at each step.
  template <typename Params>
  std::pair<Params, AdamWState<Params>> update(
      Params params, const Params& grads, AdamWState<Params> state,
      const std::optional<Operand>& learning_rate = {}) const {
    using weft::detail::flatten_tree;
    apply(flatten_tree(params, true), leaves(grads), flatten_tree(state.mean),
          flatten_tree(state.mean_square), state.step, learning_rate);
    return {std::move(params), std::move(state)};
  }

 private:
  void apply(const detail::FlatTree& params, std::vector<Tensor> grads,
             const detail::FlatTree& means, const detail::FlatTree& mean_squares, Tensor& step,
             const std::optional<Operand>& learning_rate) const;

  AdamWOptions options_;
};

// Gradient descent, as torch.optim.SGD defines it.
class Sgd {
 public:
  explicit Sgd(SgdOptions options = {});

  template <typename Params>
  SgdState<Params> init(const Params& params) const {
    SgdState<Params> state{tensor<int32_t>({0}, {}), {}};
    if (options_.momentum != 0) state.velocity = tree_map(detail::zero_state, params);
    return state;
  }

  template <typename Params>
  std::pair<Params, SgdState<Params>> update(
      Params params, const Params& grads, SgdState<Params> state,
      const std::optional<Operand>& learning_rate = {}) const {
    using weft::detail::flatten_tree;
    apply(flatten_tree(params, true), leaves(grads), flatten_tree(state.velocity), state.step,
          learning_rate);
    return {std::move(params), std::move(state)};
  }

 private:
  void apply(const detail::FlatTree& params, std::vector<Tensor> grads,
             const detail::FlatTree& velocities, Tensor& step,
             const std::optional<Operand>& learning_rate) const;

  SgdOptions options_;
};

}  // namespace weft::optim

#endif  // WEFT_OPTIM_OPTIMIZERS_H_
