#include "weft/core/internal/trace.h"

#include <atomic>

#include "llvm/Support/SaveAndRestore.h"

#include "weft/core/internal/primitives.h"
#include "weft/core/parallel.h"
#include "weft/core/scope.h"
#include "weft/ir/import/context.h"
#include "weft/ir/location.h"
#include "weft/ir/sdy/sharding_ops.h"

namespace weft {
namespace {

thread_local detail::Trace* current_trace = nullptr;
thread_local std::string current_scope;

SourceLocation call_site_location() {
  const CallSite* site = CallSite::current();
  return site ? site->where() : SourceLocation();
}

}  // namespace

Scope::Scope(std::string_view name) : outer_length_(current_scope.size()) {
  if (!current_scope.empty()) current_scope += '/';
  current_scope += name;
}

Scope::~Scope() { current_scope.resize(outer_length_); }

namespace detail {

// One function body. Its number is never used again, in any thread.
class Trace::Frame {
 public:
  explicit Frame(Trace& trace) : trace_(trace) {
    static std::atomic<uint64_t> count = 0;
    trace_.frames_.push_back(++count);
  }
  ~Frame() { trace_.frames_.pop_back(); }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

 private:
  Trace& trace_;
};

bool is_tracing() { return current_trace != nullptr; }

void check_not_escaped(const Tensor& tensor) {
  const auto& traced = TensorImpl::of(tensor).traced;
  if (!traced || (current_trace && current_trace->is_open(traced->frame))) return;
  fail("the traced ", type_string(tensor), " made at ", describe(traced->where),
       " has escaped from the function that made it\nIt is valid only on that thread, until that "
       "function returns to jit, grad, vmap, a loop or a branch. Return it from there instead of "
       "storing it outside.");
}

Parameter parameter_for(const Tensor& tensor) {
  return {type_of(tensor),
          tensor.is_weak(),
          /*donated=*/false,
          {},
          TensorImpl::of(tensor).sharded_axis};
}

Trace::Trace(std::span<const Parameter> parameters, TensorFunction function, int devices)
    : devices_(devices),
      context_(ir::make_context()),
      module_(mlir::ModuleOp::create(mlir::UnknownLoc::get(context_.get()))),
      builder_(module_->getLoc(), module_->getBodyRegion()) {
  const llvm::SaveAndRestore active(current_trace, this);
  const Frame frame(*this);
  main_ = mlir::func::FuncOp::create(builder(), "main", builder_.getFunctionType({}, {}));
  mlir::Block* entry = main_.addEntryBlock();
  builder_.setInsertionPointToEnd(entry);

  Tensors arguments;
  for (const Parameter& parameter : parameters) {
    const mlir::Type type = ir::tensor_type(context_.get(), parameter.type);
    const mlir::Value argument = entry->addArgument(type, main_.getLoc());
    TensorImpl impl = TensorImpl::of(wrap(shard(argument, parameter.sharded_axis), parameter.weak));
    impl.number = parameter.number;
    arguments.push_back(TensorImpl::make(std::move(impl)));
  }
  const Tensors results = function(arguments);
  for (const Tensor& result : results) closure_.weak_results.push_back(result.is_weak());
  const ir::Values values = values_of(results);
  mlir::func::ReturnOp::create(builder(), values);
  main_.setFunctionType(
      builder_.getFunctionType(entry->getArgumentTypes(), mlir::ValueRange(values).getTypes()));
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].donated) ir::set_donated(main_, i);
  }
}

Trace& Trace::current() { return *current_trace; }

ir::Builder& Trace::builder() {
  const SourceLocation where = call_site_location();
  builder_.setLoc(
      ir::make_location(context_.get(), current_scope, where.file_name(), where.line()));
  return builder_;
}

mlir::Value Trace::value_of(const Tensor& tensor) {
  const TensorImpl& impl = TensorImpl::of(tensor);
  if (impl.traced) {
    check_not_escaped(tensor);
    return mlir::Value::getFromOpaquePointer(impl.traced->value);
  }
  if (impl.literal) return value_of(primitive::constant(*impl.number, tensor.dtype()));
  mlir::Value& argument = captured_[&impl];
  if (!argument) {
    argument =
        main_.front().addArgument(ir::tensor_type(context_.get(), impl.type()), builder().getLoc());
    closure_.captured.push_back(tensor);
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    builder_.setInsertionPointToStart(&main_.front());
    argument = shard(argument, impl.sharded_axis);
  }
  return argument;
}

mlir::Value Trace::shard(mlir::Value value, int axis) {
  if (axis < 0) return value;
  const int threads = devices_ > 0 ? devices_ : default_options().devices;
  return sdy::constrain(builder(), value, threads > 1 ? threads : process_count(), axis);
}

bool Trace::is_first_conversion(mlir::Value value, DType dtype) {
  return value.getParentBlock() != &main_.front() ||
         conversions_.insert({value, static_cast<int>(dtype)}).second;
}

ir::Values Trace::values_of(const Tensors& tensors) {
  return llvm::map_to_vector(tensors, [&](const Tensor& tensor) { return value_of(tensor); });
}

llvm::SmallVector<mlir::Type> Trace::types_of(const Tensors& tensors) const {
  return llvm::map_to_vector(tensors, [&](const Tensor& tensor) -> mlir::Type {
    return ir::tensor_type(context_.get(), type_of(tensor));
  });
}

Tensor Trace::wrap(mlir::Value value, bool weak) const {
  const auto shape = ir::shape_of(value);
  fail_if_error(validate_shape({shape.data(), shape.size()}));
  return TensorImpl::make(
      {.traced = TensorImpl::Traced{ir::array_type_of(value), value.getAsOpaquePointer(),
                                    frames_.back(), call_site_location()},
       .weak = weak});
}

Tensors Trace::wrap(mlir::ValueRange values) const {
  Tensors tensors;
  for (mlir::Value value : values) tensors.push_back(wrap(value));
  return tensors;
}

ir::Values Trace::in_region(mlir::ValueRange arguments, TensorFunction function) {
  const Frame frame(*this);
  return values_of(function(wrap(arguments)));
}

std::unique_ptr<mlir::Region> Trace::trace_region(mlir::TypeRange arguments,
                                                  TensorFunction function) {
  auto region = std::make_unique<mlir::Region>();
  builder().build_region(*region, arguments,
                         [&](mlir::ValueRange values) { return in_region(values, function); });
  return region;
}

}  // namespace detail
}  // namespace weft
