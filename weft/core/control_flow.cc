#include "weft/core/control_flow.h"

#include <cmath>

#include "weft/core/autodiff.h"
#include "weft/core/internal/primitives.h"
#include "weft/core/internal/transform.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft {
namespace detail {
namespace {

// A loop's carry, whose leaves keep their types from step to step. One that starts as a C++ number
// takes the dtype that the body gives it.
class Carry {
 public:
  explicit Carry(const AnyTree& init)
      : tree_(init), given_(checked_leaves(init, "the initial carry")), inits_(given_) {
    // Stand-ins, since a number need fit only the dtype that it has in the end.
    for (Tensor& leaf : inits_) {
      if (leaf.is_weak()) leaf = scalar(0, common_dtype({leaf}));
    }
  }

  const Tensors& inits() const { return inits_; }
  AnyTree tree(Tensors leaves) const { return tree_.with_leaves(std::move(leaves)); }

  // Traces a body that returns next(its carry) first, again if that changed a dtype.
  std::unique_ptr<mlir::Region> trace_body(mlir::TypeRange more_arguments, TensorFunction body) {
    for (;;) {
      changed_.clear();
      auto types = Trace::current().types_of(inits_);
      llvm::append_range(types, more_arguments);
      auto region = Trace::current().trace_region(types, body);
      if (changed_.empty()) {
        inits_ = strong(given_);
        return region;
      }
      for (const auto& [leaf, dtype] : changed_)
        inits_[leaf] = given_[leaf] = astype(given_[leaf], dtype);
    }
  }

  Tensors next(const AnyTree& returned) {
    const Tensors leaves =
        strong(checked_leaves(resolve_weak_leaves(returned, inits_), "the body's carry"));
    for (size_t i = 0; i < std::min(leaves.size(), inits_.size()); ++i) {
      const DType dtype = leaves[i].dtype();
      if (weak_suits(given_[i], dtype) && dtype != inits_[i].dtype())
        changed_.emplace_back(i, dtype);
    }
    if (changed_.empty())
      check_alike(returned.with_leaves(leaves), "the body's carry", tree(inits_),
                  "the initial carry");
    return leaves;
  }

 private:
  const AnyTree& tree_;
  Tensors given_, inits_;
  std::vector<std::pair<size_t, DType>> changed_;
};

using ScanBody = std::function<TreePair(AnyTree, AnyTree)>;

TreePair plain_scan(const ScanBody& body, const AnyTree& init, const AnyTree& xs, int64_t length,
                    const ScanOptions& options) {
  Trace& trace = Trace::current();
  Carry carry(init);
  const size_t count = carry.inits().size();
  const Tensors inputs = xs.leaves();
  AnyTree y;
  const auto region = carry.trace_body(slice_types(inputs), [&](const Tensors& arguments) {
    TreePair step = as_user([&] {
      return body(carry.tree(subrange(arguments, 0, count)),
                  xs.with_leaves(subrange(arguments, count, inputs.size())));
    });
    y = std::move(step.second);
    return joined(carry.next(step.first), strong(checked_leaves(y, "the body's y")));
  });
  auto types = trace.types_of(carry.inits());
  types.append(stack_types(ir::returned_by(*region).drop_front(count).getTypes(), length));
  auto op = ir::ScanOp::create(trace.builder(), types, trace.values_of(carry.inits()),
                               trace.values_of(inputs), length, options.reverse, options.unroll);
  op.getBody().takeBody(*region);
  return {carry.tree(trace.wrap(op.carries())), y.with_leaves(trace.wrap(op.ys()))};
}

AnyTree map_leaves(const AnyTree& tree, absl::FunctionRef<Tensor(const Tensor&)> function) {
  Tensors leaves = tree.leaves();
  for (Tensor& leaf : leaves) leaf = function(leaf);
  return tree.with_leaves(std::move(leaves));
}

// A scan over blocks of about sqrt(length) steps, each a checkpoint, and then one over the rest.
TreePair checkpointed_scan(const ScanBody& body, const AnyTree& init, const AnyTree& xs,
                           int64_t length, const ScanOptions& options) {
  const auto block = static_cast<int64_t>(std::ceil(std::sqrt(length)));
  const int64_t blocks = length / block, rest = length % block;
  const int64_t first_blocked = options.reverse ? rest : 0,
                first_rest = options.reverse ? 0 : blocks * block;
  const CallSite& site = *CallSite::current();

  auto run_block = [&](AnyTree carry, AnyTree block_xs) {
    TreePair trees;
    const AnyTree flat = detail::checkpoint(
        [&] {
          const CallSite again(site.name(), site.where());
          trees = plain_scan(body, carry, block_xs, block, options);
          return AnyTree::of(std::pair(trees.first.leaves(), trees.second.leaves()));
        },
        site.where());
    const Tensors leaves = flat.leaves();
    const size_t count = trees.first.leaves().size();
    return TreePair(trees.first.with_leaves(subrange(leaves, 0, count)),
                    trees.second.with_leaves(subrange(leaves, count, leaves.size() - count)));
  };
  const AnyTree blocked_xs = map_leaves(xs, [&](const Tensor& x) {
    Shape shape = x.shape();
    shape[0] = block;
    shape.insert(shape.begin(), blocks);
    return reshape(slice(x, 0, first_blocked, first_blocked + blocks * block), shape);
  });
  // The inner scans cannot change the carry's dtypes, so a scan of no steps settles them first.
  AnyTree start = init.with_leaves(checked_leaves(init, "the initial carry"));
  if (llvm::any_of(start.leaves(), [](const Tensor& leaf) { return leaf.is_weak(); })) {
    const AnyTree no_xs = map_leaves(xs, [](const Tensor& x) { return slice(x, 0, 0, 0); });
    start = plain_scan(body, init, no_xs, 0, {}).first;
  }
  TreePair head = plain_scan(run_block, start, blocked_xs, blocks, {.reverse = options.reverse});
  head.second = map_leaves(head.second, [](const Tensor& y) { return flatten(y, 0, 1); });
  if (rest == 0) return head;

  const AnyTree rest_xs =
      map_leaves(xs, [&](const Tensor& x) { return slice(x, 0, first_rest, first_rest + rest); });
  TreePair tail = plain_scan(body, head.first, rest_xs, rest, options);
  Tensors ys = head.second.leaves();
  for (auto [y, more] : llvm::zip(ys, tail.second.leaves())) {
    y = options.reverse ? concatenate({more, y}) : concatenate({y, more});
  }
  return {std::move(tail.first), head.second.with_leaves(std::move(ys))};
}

Tensor checked_predicate(const Tensor& predicate, const char* role) {
  if (predicate.dtype() != boolean || predicate.rank() != 0) {
    fail(role, " must be a bool scalar, not ", type_string(predicate),
         "; compare it, or reduce it with any or all");
  }
  return predicate;
}

using Condition = std::function<Tensor(AnyTree)>;

// With `max_steps` the loop stops there at the latest, by a count that it carries last.
AnyTree traced_while(const Condition& condition, const TreeFunction& body, const AnyTree& init,
                     std::optional<int64_t> max_steps) {
  Trace& trace = Trace::current();
  Carry carry(init);
  const size_t count = carry.inits().size();
  const Tensors counter =
      max_steps ? Tensors{scalar(0, fits(Number(*max_steps), i32) ? i32 : i64)} : Tensors();
  auto holds = [&](const Tensors& leaves) {
    return checked_predicate(
        as_user([&] { return condition(carry.tree(subrange(leaves, 0, count))); }),
        "the condition");
  };
  const auto step = carry.trace_body(trace.types_of(counter), [&](const Tensors& leaves) {
    Tensors next =
        carry.next(as_user([&] { return body(carry.tree(subrange(leaves, 0, count))); }));
    if (max_steps) next.push_back(leaves.back() + 1);
    return next;
  });
  const auto test = trace.trace_region(step->getArgumentTypes(), [&](const Tensors& leaves) {
    return Tensors{max_steps ? holds(leaves) & (leaves.back() < *max_steps) : holds(leaves)};
  });
  auto op = stablehlo::WhileOp::create(trace.builder(), step->getArgumentTypes(),
                                       trace.values_of(joined(carry.inits(), counter)));
  op.getCond().takeBody(*test);
  op.getBody().takeBody(*step);
  const Tensors results = trace.wrap(op.getResults());
  if (max_steps) {
    op->setDiscardableAttr(ir::kMaxSteps, trace.builder().getI64IntegerAttr(*max_steps));
    check_that(~holds(results),
               absl::StrCat("while_loop needs more than max_steps = ", *max_steps, " steps"));
  }
  return carry.tree(subrange(results, 0, count));
}

// `index` is an i32 within range.
AnyTree traced_case(const Tensor& index, const std::vector<std::function<AnyTree()>>& branches) {
  Trace& trace = Trace::current();
  std::vector<AnyTree> results;
  std::vector<std::unique_ptr<mlir::Region>> regions;
  for (const auto& branch : branches) {
    regions.push_back(trace.trace_region({}, [&](const Tensors&) {
      return checked_leaves(results.emplace_back(as_user(branch)), "a branch's result");
    }));
  }
  // A weak leaf takes the dtype that the other branches give it.
  Tensors models = results[0].leaves();
  for (const AnyTree& result : results) {
    for (auto [model, leaf] : llvm::zip(models, result.leaves())) {
      if (model.is_weak() &&
          (!leaf.is_weak() || (is_inexact(leaf.dtype()) && !is_complex(model.dtype()))))
        model = leaf;
    }
  }
  for (size_t i = 0; i < branches.size(); ++i) {
    Tensors leaves = results[i].leaves();
    mlir::Operation* terminator = &regions[i]->front().back();
    for (size_t leaf = 0; leaf < std::min(leaves.size(), models.size()); ++leaf) {
      const DType dtype = models[leaf].dtype();
      if (!weak_suits(leaves[leaf], dtype)) continue;
      primitive::check_fits(trace.wrap(terminator->getOperand(leaf), /*weak=*/true), dtype);
      terminator->setOperand(leaf,
                             ir::Builder(terminator).convert(terminator->getOperand(leaf), dtype));
      leaves[leaf] = trace.wrap(terminator->getOperand(leaf));
    }
    check_alike(results[i].with_leaves(leaves), "one branch's result",
                results[0].with_leaves(models), "another's");
  }
  auto op = stablehlo::CaseOp::create(trace.builder(), trace.types_of(models),
                                      trace.value_of(index), regions.size());
  for (size_t i = 0; i < regions.size(); ++i) op.getRegion(i).takeBody(*regions[i]);
  return results[0].with_leaves(wrap_like(op.getResults(), models));
}

Tensor checked_integer(const Operand& operand, const char* role) {
  const Tensor value = tensor_of(operand);
  if (!is_integer(value.dtype()) || value.rank() != 0)
    fail(role, " must be an integer scalar, not ", type_string(value));
  return value;
}

}  // namespace

TreePair scan(const ScanBody& body, AnyTree init, AnyTree xs, const ScanOptions& options,
              SourceLocation where) {
  const CallSite site("scan", where);
  const std::optional<int64_t> slices =
      common_length(checked_leaves(xs, "xs"), [&](size_t i) { return describe_leaf(xs, i, "xs"); });
  if (!slices && !options.length) fail("needs xs or a length");
  const int64_t length = slices ? *slices : int64_t{*options.length};
  if (options.length.value_or(length) != length)
    fail("the length is ", *options.length, ", but xs has ", length, " slices");
  if (length < 0 || length > kMaxElements) fail("the length ", length, " is negative or too large");
  if (options.unroll < 1) fail("unroll must be at least 1, not ", options.unroll);
  return run_transform([&] {
    return (options.checkpoint && length > 1 ? checkpointed_scan : plain_scan)(body, init, xs,
                                                                               length, options);
  });
}

AnyTree while_loop(const Condition& condition, const TreeFunction& body, AnyTree init,
                   const WhileOptions& options, SourceLocation where) {
  const CallSite site("while_loop", where);
  if (options.max_steps && (*options.max_steps < 1 || *options.max_steps > kMaxElements)) {
    fail("max_steps = ", *options.max_steps, " is not positive, or is too large");
  }
  return run_transform([&] { return traced_while(condition, body, init, options.max_steps); });
}

AnyTree fori_loop(const Operand& start, const Operand& stop,
                  const std::function<AnyTree(Tensor, AnyTree)>& body, AnyTree init) {
  const CallSite site("fori_loop", start.where());
  const Tensor first = checked_integer(start, "the start"),
               limit = checked_integer(stop, "the stop");
  // The loop's carry is a flat list, with the counter last.
  auto user_part = [&](const AnyTree& state) {
    Tensors leaves = state.leaves();
    leaves.pop_back();
    return init.with_leaves(std::move(leaves));
  };
  auto step = [&](const AnyTree& state) {
    const Tensor i = state.leaves().back();
    const AnyTree next = body(i, user_part(state));
    const CallSite again(site.name(), site.where());
    if (next.flatten().structure != init.flatten().structure)
      fail("the body changes the carry's structure");
    return AnyTree::of(joined(next.leaves(), {i + 1}));
  };
  return run_transform([&] {
    // With constant bounds, raise-loops makes this a scan.
    const DType dtype = common_dtype({first, limit});
    const Tensor end = astype(limit, dtype);
    auto condition = [&](const AnyTree& state) {
      return Operand(state.leaves().back(), start.where()) < end;
    };
    const AnyTree state =
        AnyTree::of(joined(checked_leaves(init, "the initial carry"), {astype(first, dtype)}));
    return user_part(traced_while(condition, step, state, std::nullopt));
  });
}

AnyTree cond(const Operand& predicate, const std::function<AnyTree()>& if_true,
             const std::function<AnyTree()>& if_false) {
  const CallSite site("cond", predicate.where());
  const Tensor flag = checked_predicate(tensor_of(predicate), "the predicate");
  return run_transform([&] { return traced_case(astype(flag, i32), {if_false, if_true}); });
}

AnyTree switch_case(const Operand& index, const std::vector<std::function<AnyTree()>>& branches) {
  const CallSite site("switch_case", index.where());
  const Tensor given = checked_integer(index, "the index");
  return run_transform([&] {
    const Tensor clamped = clip(cast(given, given.dtype()), 0, branches.size() - 1);
    return traced_case(astype(clamped, i32), branches);
  });
}

}  // namespace detail

void debug_print(std::string_view format, const std::vector<Operand>& tensors,
                 SourceLocation where) {
  using namespace detail;
  const std::string text(format);
  run_program("debug_print", where, tensors_of(tensors), text, [&](const Tensors& traced) {
    if (const size_t places = llvm::StringRef(text).count("{}"); places != traced.size()) {
      fail("the format has ", places, " {}, but ", traced.size(), " tensors were given");
    }
    Trace& trace = Trace::current();
    ir::PrintOp::create(trace.builder(), text, trace.values_of(traced));
    return Tensors();
  });
}

void check_that(const Operand& predicate, std::string_view message) {
  using namespace detail;
  const CallSite site("check_that", predicate.where());
  const std::string text =
      absl::StrCat(std::string(message), " (", describe(CallSite::current()->where()), ")");
  run_program("check_that", predicate.where(), {tensor_of(predicate)}, text,
              [&](const Tensors& traced) {
                Trace& trace = Trace::current();
                ir::CheckOp::create(trace.builder(), trace.value_of(all(traced[0])), text, {});
                return Tensors();
              });
}

}  // namespace weft
