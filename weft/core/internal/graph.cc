#include "weft/core/internal/graph.h"

#include <numbers>

#include "weft/backends/driver/compiler.h"
#include "weft/core/internal/checks.h"
#include "weft/core/internal/trace.h"
#include "weft/ir/expr.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/client/client.h"

namespace weft::detail {
namespace {

void embed_captured(mlir::func::FuncOp main, const Tensors& captured) {
  ir::Builder builder(&main.front().front());
  for (const Tensor& tensor : llvm::reverse(captured)) {
    const unsigned last = main.getNumArguments() - 1;
    main.getArgument(last).replaceAllUsesWith(builder.constant(array_of(tensor)));
    (void)main.eraseArgument(last);
  }
}

// A gather of one element at each position that the view shows.
mlir::Value windows_as_gather(ir::WindowsOp op) {
  ir::Builder b(op);
  const ir::DimsRef shape = ir::shape_of(op), source = ir::shape_of(op.getOperand());
  mlir::Value position = b.full(i64, shape, 0);
  if (ir::element_count(op) == 0) return b.zeros_like(op);
  for (size_t d = 0; d < source.size(); ++d) {
    const ir::Expr window(b, b.iota(i64, shape, d)),
        within(b, b.iota(i64, shape, source.size() + d));
    position = window.with(position) * source[d] + window * op.getWindowStrides()[d] +
               within * op.getWindowDilations()[d];
  }
  const ir::Dims first = {0};
  const auto numbers = stablehlo::GatherDimensionNumbersAttr::get(b.getContext(), {}, first, {}, {},
                                                                  first, shape.size());
  return b.gather(b.reshape(op.getOperand(), ir::product(source)), position, numbers, 1);
}

// Only the newest StableHLO has these ops, and JAX 0.10 could not read them.
void remove_base_two_ops(mlir::ModuleOp module) {
  module.walk([](mlir::Operation* op) {
    if (!llvm::isa<stablehlo::Exp2Op, stablehlo::Log2Op>(op)) return;
    ir::Builder b(op);
    const mlir::Value x = op->getOperand(0);
    op->getResult(0).replaceAllUsesWith(
        llvm::isa<stablehlo::Exp2Op>(op)
            ? b.binary<stablehlo::PowOp>(b.full_like(x, 2), x)
            : b.div(b.unary<stablehlo::LogOp>(x), b.full_like(x, std::numbers::ln2)));
    op->erase();
  });
}

// Rewrites what weft's passes leave of its own dialect.
void remove_weft_ops(mlir::ModuleOp module) {
  module.walk([](mlir::Operation* op) {
    op->removeDiscardableAttr(ir::kMaxSteps);
    if (llvm::isa<ir::EmptyOp>(op)) {
      op->getResult(0).replaceAllUsesWith(ir::Builder(op).zeros_like(op->getResult(0)));
    } else if (llvm::isa<ir::CopyOp>(op)) {
      op->replaceAllUsesWith(op->getOperands());
    } else if (auto view = llvm::dyn_cast<ir::WindowsOp>(op)) {
      view.replaceAllUsesWith(windows_as_gather(view));
    } else if (!llvm::isa<ir::PrintOp>(op)) {
      return;
    }
    op->erase();
  });
}

}  // namespace

Graph::Graph(std::span<const Parameter> parameters, TensorFunction function, int devices)
    : trace_(std::make_unique<Trace>(parameters, function, devices)) {}

Graph::~Graph() = default;

CompiledGraph Graph::compile(const Options& options) && {
  CompiledGraph compiled{.closure = trace_->closure(), .was_cached = true};
  const auto executable_for = [&](mlir::ModuleOp module, const Options& chosen) {
    Source source(module);
    const auto [executable, was_cached] =
        value_or_fail(Compiler::of_process().find_or_compile(source, chosen));
    compiled.was_cached &= was_cached;
    return executable;
  };
  hoist_checks(trace_->main());
  // For a check, the host would wait for a GPU, and shards for each other.
  if (is_gpu_runtime(options.runtime) || has_shardings(trace_->module())) {
    if (std::optional<ArgumentChecks> checks = extract_argument_checks(trace_->main())) {
      const Options on_host{.threads = 1, .cache = options.cache, .cache_dir = options.cache_dir};
      compiled.argument_checks = executable_for(*checks->module, on_host);
      compiled.checked_arguments = std::move(checks->arguments);
    }
  }
  compiled.executable = executable_for(trace_->module(), options);
  return compiled;
}

StoredGraph Graph::store() const {
  return {ir::to_text(trace_->module(), /*with_locations=*/true), trace_->closure()};
}

StoredGraph Graph::to_compiled_form() && {
  hoist_checks(trace_->main());
  return store();
}

StoredEntry Graph::to_entry(const Options& options) && {
  hoist_checks(trace_->main());
  fail_if_error(ir::verify(trace_->module()));
  StoredEntry entry = value_or_fail(compile_entry(trace_->module(), options));
  for (const Tensor& tensor : trace_->closure().captured) {
    entry.captured.push_back(array_of(tensor));
  }
  entry.arguments.resize(entry.arguments.size() - entry.captured.size());
  return entry;
}

std::string Graph::to_stablehlo() && {
  embed_captured(trace_->main(), trace_->closure().captured);
  fail_if_error(ir::verify(trace_->module()));
  fail_if_error(PassRunner().run(trace_->module(), Phase::export_graph));
  remove_weft_ops(trace_->module());
  remove_base_two_ops(trace_->module());
  return ir::to_text(trace_->module(), /*with_locations=*/true);
}

Tensors StoredGraph::inline_call(const Tensors& operands) const {
  Trace& trace = Trace::current();
  ir::Values arguments = trace.values_of(operands);
  arguments.append(trace.values_of(closure.captured));
  ir::Builder& builder = trace.builder();
  const ir::OwningModule module = value_or_fail(ir::parse_program(builder.getContext(), text));
  mlir::func::FuncOp main = value_or_fail(ir::main_function(*module));
  main.walk([&](mlir::Operation* op) {
    op->setLoc(mlir::CallSiteLoc::get(op->getLoc(), builder.getLoc()));
  });
  Tensors results;
  for (mlir::Value value : builder.inline_region(main.getBody(), arguments)) {
    results.push_back(trace.wrap(value, closure.weak_results[results.size()]));
  }
  return results;
}

}  // namespace weft::detail
