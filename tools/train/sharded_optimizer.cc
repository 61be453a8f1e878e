#include "tools/train/sharded_optimizer.h"

#include "tools/train/ranks.h"
#include "weft/core/core.h"

namespace weft::train {
namespace {

int64_t share_size(const Tensor& whole) { return (whole.size() + axis_size() - 1) / axis_size(); }

Tensor padded(const Tensor& whole) {
  return pad(reshape(whole, {whole.size()}), {{0, share_size(whole) * axis_size() - whole.size()}});
}

Tensor own_share(const Tensor& whole) {
  const int64_t size = share_size(whole);
  return dynamic_slice_in_dim(padded(whole), astype(axis_index(), i64) * size, size, 0);
}

Tensor joined(const Tensor& share, const Tensor& model) {
  return reshape(slice(all_gather(share), 0, 0, model.size()), model.shape());
}

}  // namespace

Weights own_shares(Weights whole) {
  return jit([](const Weights& tensors) { return tree_map(own_share, tensors); })(std::move(whole));
}

State update_in_shares(optim::AdamWOptions options, State state, const Weights& own_gradient) {
  const Scope scope("optimizer");
  Weights gradient =
      tree_map([](const Tensor& x) { return reduce_scatter(padded(x)); }, own_gradient);
  // AdamW would clip by the norm of this rank's shares alone.
  if (const double limit = std::exchange(options.clip_norm, 0); limit > 0) {
    const Tensor norm = sqrt(psum(square(optim::global_norm(gradient))));
    const Tensor factor = where(norm <= limit, 1, limit / norm);
    gradient = tree_map([&](const Tensor& x) { return x * factor; }, gradient);
  }
  const auto [shares, moments] =
      optim::AdamW(options).update(tree_map(own_share, state.params), gradient, state.optimizer);
  return {tree_map(joined, shares, state.params), moments};
}

State with_whole_moments(State state) {
  // One tensor at a time, so that the other ranks never hold more than that.
  const auto gather = [join = jit(joined)](const Tensor& share, const Tensor& model) {
    const Tensor whole = join(share, model);
    return is_first_rank() ? whole : share;
  };
  for (Weights* moments : {&state.optimizer.mean, &state.optimizer.mean_square}) {
    *moments = tree_map(gather, *moments, state.params);
  }
  return state;
}

}  // namespace weft::train
