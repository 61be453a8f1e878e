// Derivatives are only requested here, by ops that the pass `differentiate` carries out.

#include "weft/core/autodiff.h"

#include "weft/core/internal/primitives.h"
#include "weft/core/internal/transform.h"
#include "weft/core/vmap.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft::detail {
namespace {

Tensors watch_all(const AnyTree& primals) {
  Tensors watched = checked_leaves(primals, "an argument");
  for (Tensor& leaf : watched) leaf = primitive::watch(leaf);
  return watched;
}

void require_a_float(const AnyTree& primals) {
  const Tensors leaves = checked_leaves(primals, "an argument");
  if (leaves.empty() ||
      llvm::any_of(leaves, [](const Tensor& leaf) { return is_inexact(leaf.dtype()); }))
    return;
  fail("cannot differentiate by ", type_string(leaves[0]), ", which is not a float");
}

// The results are like `models`.
template <typename Op>
Tensors derivative(const Tensors& outputs, const Tensors& watched, const Tensors& seeds,
                   const Tensors& models) {
  Trace& trace = Trace::current();
  auto op = Op::create(trace.builder(), trace.types_of(models), trace.values_of(outputs),
                       trace.values_of(watched), trace.values_of(seeds));
  return wrap_like(op.getResults(), models);
}

Tensors pull_back(const Tensors& outputs, const Tensors& watched, const Tensors& seeds) {
  return derivative<ir::PullbackOp>(subrange(outputs, 0, seeds.size()), watched, seeds, watched);
}

// Cotangents for the first of `outputs`, which are the leaves of `result`.
Tensors checked_seeds(const AnyTree& given, const AnyTree& result, const Tensors& outputs) {
  const AnyTree cotangent = resolve_weak_leaves(given, outputs);
  const Tensors seeds = checked_leaves(cotangent, "the cotangent");
  if (seeds.size() > outputs.size()) fail("the cotangent has more leaves than the result");
  const std::vector<std::string> names = given.flatten(/*with_names=*/true).names,
                                 wanted = result.flatten(/*with_names=*/true).names;
  for (size_t i = 0; i < seeds.size(); ++i) {
    // Beside an auxiliary tree, the result is the first of a pair.
    if (wanted[i] != names[i] && wanted[i] != (names[i].empty() ? "0" : "0." + names[i])) {
      fail("the cotangent has '", names[i], "' where the result has '", wanted[i], "'");
    }
    if (type_of(seeds[i]) == type_of(outputs[i])) continue;
    fail(describe_leaf(cotangent, i, "the cotangent"), " is ", type_string(seeds[i]),
         ", but the result is ", type_string(outputs[i]));
  }
  return seeds;
}

// A function's trace, from which its pullback is made.
struct Recording {
  AnyTree primals, result;
  Tensors watched;
  std::optional<StoredGraph> graph;  // If the trace has ended: it is then replayed in a new one.

  AnyTree pullback(const AnyTree& cotangent) const {
    const CallSite site("pullback", {});
    return run_transform([&] {
      const Tensors inputs = graph ? watch_all(primals) : watched;
      const Tensors outputs = graph ? graph->inline_call(inputs) : result.leaves();
      return primals.with_leaves(
          pull_back(outputs, inputs, checked_seeds(cotangent, result, outputs)));
    });
  }
};

}  // namespace

TreePair value_and_grad(const TreeFunction& function, AnyTree primals, SourceLocation where) {
  const CallSite site("grad", where);
  require_a_float(primals);
  return run_transform([&] {
    const Tensors watched = watch_all(primals);
    AnyTree result = as_user([&] { return function(primals.with_leaves(watched)); });
    const Tensors outputs = checked_leaves(result, "the result");
    if (outputs.empty() || outputs[0].rank() != 0 || !is_float(outputs[0].dtype())) {
      fail("the function must return a float scalar, not ",
           outputs.empty() ? "nothing" : type_string(outputs[0]),
           "; reduce it with sum or mean, or use vjp");
    }
    return TreePair(std::move(result),
                    primals.with_leaves(pull_back(outputs, watched, {ones_like(outputs[0])})));
  });
}

std::pair<AnyTree, TreeFunction> vjp(const TreeFunction& function, AnyTree primals) {
  const CallSite site("vjp", {});
  require_a_float(primals);
  const auto recording = std::make_shared<Recording>();
  auto record = [&](const Tensors& inputs) {
    recording->result = as_user([&] { return function(primals.with_leaves(inputs)); });
    return checked_leaves(recording->result, "the result");
  };
  Tensors outputs;
  if (is_tracing()) {
    recording->watched = watch_all(primals);
    outputs = record(recording->watched);
  } else {
    const Tensors inputs = primals.leaves();
    Graph graph(llvm::map_to_vector(inputs, parameter_for), record);
    recording->graph = graph.store();
    outputs = std::move(graph).compile(default_options())(inputs);
  }
  recording->primals = std::move(primals);
  return {recording->result.with_leaves(std::move(outputs)),
          [recording](const AnyTree& cotangent) { return recording->pullback(cotangent); }};
}

TreePair jvp(const TreeFunction& function, AnyTree primals, AnyTree tangents,
             SourceLocation where) {
  const CallSite site("jvp", where);
  require_a_float(primals);
  return run_transform([&] {
    const AnyTree resolved = resolve_weak_leaves(tangents, primals.leaves());
    check_alike(resolved, "the tangent", primals, "the primal");
    // As values of the trace, the seeds are defined before what they seed.
    Trace& trace = Trace::current();
    const Tensors seeds = trace.wrap(mlir::ValueRange(trace.values_of(resolved.leaves())));
    const Tensors watched = watch_all(primals);
    AnyTree result = as_user([&] { return function(primals.with_leaves(watched)); });
    const Tensors outputs = checked_leaves(result, "the result");
    AnyTree tangent =
        result.with_leaves(derivative<ir::PushforwardOp>(outputs, watched, seeds, outputs));
    return TreePair(std::move(result), std::move(tangent));
  });
}

Tensor jacobian(const std::function<Tensor(Tensor)>& function, const Tensor& x, Mode mode,
                SourceLocation where) {
  const CallSite site("jacobian", where);
  // One unit tensor for each element.
  auto basis = [](const Tensor& like) {
    Shape shape = like.shape();
    shape.insert(shape.begin(), like.size());
    return reshape(eye(like.size(), like.dtype()), shape);
  };
  return run_transform([&] {
           Shape shape;
           Tensor matrix;
           if (mode == Mode::kReverse) {
             const auto both = weft::vjp(function, x);
             shape = both.first.shape();
             matrix = weft::vmap([&](Tensor row) { return std::get<0>(both.second(row)); })(
                 basis(both.first));
           } else {
             auto column = [&](Tensor direction) {
               return weft::jvp(function, strong(x), direction, where).second;
             };
             matrix = weft::vmap(column, {.out_axis = -1})(basis(strong(x)));
             shape.assign(matrix.shape().begin(), matrix.shape().end() - 1);
           }
           shape.insert(shape.end(), x.shape().begin(), x.shape().end());
           return AnyTree::of(reshape(matrix, shape));
         })
      .take<Tensor>();
}

AnyTree custom_vjp(const std::function<std::pair<AnyTree, TreeFunction>(AnyTree)>& function,
                   AnyTree primals, SourceLocation where) {
  const CallSite site("custom_vjp", where);
  return run_transform([&] {
    const Tensors inputs = watch_all(primals);
    const auto both = as_user([&] { return function(primals.with_leaves(inputs)); });
    const AnyTree& result = both.first;
    auto pullback = [&](const Tensors& cotangents) {
      const AnyTree given = as_user([&] { return both.second(result.with_leaves(cotangents)); });
      Tensors leaves = checked_leaves(given, "the pullback's result");
      for (size_t i = 0; i < std::min(leaves.size(), inputs.size()); ++i) {
        if (leaves[i].is_weak() || inputs[i].is_weak())
          leaves[i] = astype(leaves[i], inputs[i].dtype());
      }
      check_alike(given.with_leaves(leaves), "the pullback's result", primals, "the argument");
      return leaves;
    };
    return result.with_leaves(
        primitive::custom_vjp(strong(checked_leaves(result, "the result")), inputs, pullback));
  });
}

AnyTree checkpoint(const std::function<AnyTree()>& function, SourceLocation where) {
  const CallSite site("checkpoint", where);
  return run_transform([&] {
    Trace& trace = Trace::current();
    AnyTree result;
    const auto body = trace.trace_region({}, [&](const Tensors&) {
      result = as_user(function);
      return checked_leaves(result, "the result");
    });
    auto op = ir::CheckpointOp::create(trace.builder(), ir::returned_by(*body).getTypes());
    op.getBody().takeBody(*body);
    return result.with_leaves(wrap_like(op.getResults(), result.leaves()));
  });
}

}  // namespace weft::detail
