#include "weft/backends/emit/code_builder.h"

#include <cmath>

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include "weft/runtime/base/memory.h"

namespace weft {
namespace {

namespace arith = mlir::arith;
namespace llvm_ir = mlir::LLVM;
namespace math = mlir::math;
namespace scf = mlir::scf;
namespace vector = mlir::vector;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;

Type widened(Type scalar, int64_t width) {
  return width == 1 ? scalar : mlir::VectorType::get({width}, scalar);
}

llvm_ir::LLVMFuncOp find_function(mlir::Operation* module, llvm::StringRef name) {
  return cast_if_present<llvm_ir::LLVMFuncOp>(mlir::SymbolTable::lookupSymbolIn(module, name));
}

bool holds_floats(Value x) { return isa<mlir::FloatType>(scalar_type_of(x)); }

unsigned alignment_of(Type element, int known = 0) {
  if (known > 0) return known;
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() / 8 : sizeof(void*);
}

}  // namespace

int64_t width_of(Value value) {
  const auto type = dyn_cast<mlir::VectorType>(value.getType());
  return type ? type.getNumElements() : 1;
}

Type scalar_type_of(Value value) { return mlir::getElementTypeOrSelf(value.getType()); }

void CodeBuilder::load_dialects(mlir::MLIRContext& context) {
  context.loadDialect<arith::ArithDialect, llvm_ir::LLVMDialect, math::MathDialect, scf::SCFDialect,
                      vector::VectorDialect>();
}

template <typename Op, typename... Args>
Op CodeBuilder::create(Args&&... args) {
  return Op::create(builder_, builder_.getUnknownLoc(), std::forward<Args>(args)...);
}

Type CodeBuilder::pointer_type() { return llvm_ir::LLVMPointerType::get(builder_.getContext()); }

void CodeBuilder::define_function(llvm::StringRef name, llvm::ArrayRef<Type> arguments, Type result,
                                  llvm::function_ref<Value(ValueRange)> body) {
  append_to(top_level());
  if (!result) result = llvm_ir::LLVMVoidType::get(builder_.getContext());
  // A caller that was defined earlier has declared it.
  auto function = find_function(module_, name);
  if (!function)
    function = create<llvm_ir::LLVMFuncOp>(name, llvm_ir::LLVMFunctionType::get(result, arguments));
  function.setNoUnwind(true);
  entry_ = function.addEntryBlock(builder_);
  constants_.clear();
  append_to(entry_);
  const Value returned = body(entry_->getArguments());
  append_to(entry_);
  create<llvm_ir::ReturnOp>(returned ? ValueRange(returned) : ValueRange());
}

void CodeBuilder::mark_pointers_distinct() {
  auto function = cast<llvm_ir::LLVMFuncOp>(entry_->getParentOp());
  function.setAlwaysInline(true);
  function.setLinkage(llvm_ir::Linkage::Internal);
  for (mlir::BlockArgument argument : entry_->getArguments()) {
    if (argument.getType() != pointer_type()) continue;
    function.setArgAttr(argument.getArgNumber(), llvm_ir::LLVMDialect::getNoAliasAttrName(),
                        builder_.getUnitAttr());
  }
}

Value CodeBuilder::call(llvm::StringRef name, ValueRange arguments, Type result) {
  auto callee = find_function(module_, name);
  if (!callee) {
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    builder_.setInsertionPointToStart(top_level());
    const Type returned = result ? result : llvm_ir::LLVMVoidType::get(builder_.getContext());
    callee = create<llvm_ir::LLVMFuncOp>(
        name, llvm_ir::LLVMFunctionType::get(returned, llvm::to_vector(arguments.getTypes())));
    callee.setNoUnwind(true);
  }
  return create<llvm_ir::CallOp>(callee, arguments).getResult();
}

Value CodeBuilder::intrinsic(const std::string& name, ValueRange arguments, Type result) {
  return create<llvm_ir::CallIntrinsicOp>(result, builder_.getStringAttr(name), arguments)
      .getResult(0);
}

Value CodeBuilder::call_per_lane(llvm::StringRef name, ValueRange arguments) {
  const Type scalar = scalar_type_of(arguments[0]);
  const int64_t width = width_of(
      *llvm::max_element(arguments, [](Value a, Value b) { return width_of(a) < width_of(b); }));
  if (width == 1) return call(name, arguments, scalar);
  // Through memory, since a call keeps no vector register, and changing one lane of a spilled
  // vector stalls the next load of it.
  const Values arrays = llvm::map_to_vector(arguments, [&](Value x) {
    const Value array = allocate_on_stack(width * scalar.getIntOrFloatBitWidth() / 8);
    return store(splat(x, width), array), array;
  });
  for_loop(0, width, {}, [&](Value lane, ValueRange) {
    const Values scalars = llvm::map_to_vector(
        arrays, [&](Value array) { return load(advance(array, scalar, lane), scalar); });
    store(call(name, scalars, scalar), advance(arrays[0], scalar, lane));
    return Values();
  });
  return load(arrays[0], scalar, width);
}

Values CodeBuilder::fill_block(mlir::Block* block, llvm::function_ref<Values()> body) {
  append_to(block);
  Values results = body ? body() : Values();
  append_to(block);
  return results;
}

Values CodeBuilder::for_loop(Arg begin, Arg end, ValueRange inits,
                             llvm::function_ref<Values(Value, ValueRange)> body) {
  mlir::Block* parent = block();
  const Values bounds = unify({begin, end, 1});
  builder_.clearInsertionPoint();
  auto loop = create<scf::ForOp>(bounds[0], bounds[1], bounds[2], inits,
                                 [](mlir::OpBuilder&, mlir::Location, Value, ValueRange) {});
  create<scf::YieldOp>(fill_block(
      loop.getBody(), [&] { return body(loop.getInductionVar(), loop.getRegionIterArgs()); }));
  append_to(parent);
  return builder_.insert(loop)->getResults();
}

Values CodeBuilder::while_loop(ValueRange inits, llvm::function_ref<Value(ValueRange)> condition,
                               llvm::function_ref<Values(ValueRange)> body) {
  mlir::Block* parent = block();
  builder_.clearInsertionPoint();
  const auto nothing = [](mlir::OpBuilder&, mlir::Location, ValueRange) {};
  auto loop = create<scf::WhileOp>(mlir::TypeRange(inits), inits, nothing, nothing);
  const Value holds = fill_block(
      loop.getBeforeBody(), [&]() -> Values { return {condition(loop.getBeforeArguments())}; })[0];
  create<scf::ConditionOp>(holds, loop.getBeforeArguments());
  create<scf::YieldOp>(
      fill_block(loop.getAfterBody(), [&] { return body(loop.getAfterArguments()); }));
  append_to(parent);
  return builder_.insert(loop)->getResults();
}

Values CodeBuilder::if_else(Value condition, llvm::ArrayRef<Type> results,
                            llvm::function_ref<Values()> then,
                            llvm::function_ref<Values()> otherwise) {
  mlir::Block* parent = block();
  builder_.clearInsertionPoint();
  auto branch = create<scf::IfOp>(results, condition, true, true);
  create<scf::YieldOp>(fill_block(branch.thenBlock(), then));
  create<scf::YieldOp>(fill_block(branch.elseBlock(), otherwise));
  append_to(parent);
  return builder_.insert(branch)->getResults();
}

Value CodeBuilder::constant(Type type, Arg literal) {
  if (literal.value) return literal.value;
  const mlir::TypedAttr attribute =
      isa<mlir::FloatType>(type)
          ? mlir::TypedAttr(builder_.getFloatAttr(type, literal.real))
          : builder_.getIntegerAttr(
                type, llvm::APInt(64, literal.integer).trunc(type.getIntOrFloatBitWidth()));
  Value& value = constants_[attribute];
  if (!value) {
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    builder_.setInsertionPointToStart(entry_);
    value = create<arith::ConstantOp>(attribute);
  }
  return value;
}

Value CodeBuilder::iota(Type type, int64_t width) {
  if (width == 1) return constant(type, 0);
  llvm::SmallVector<llvm::APInt> lanes;
  for (int64_t i = 0; i < width; ++i) lanes.emplace_back(type.getIntOrFloatBitWidth(), i);
  return create<arith::ConstantOp>(
      mlir::DenseElementsAttr::get(mlir::VectorType::get({width}, type), lanes));
}

Values CodeBuilder::unify(std::initializer_list<Arg> args, int64_t width) {
  Type type = integer_type(64);
  for (const Arg& arg : args) {
    if (!arg.value) continue;
    type = scalar_type_of(arg.value);
    width = std::max(width, width_of(arg.value));
  }
  return llvm::map_to_vector(args, [&](Arg arg) { return splat(constant(type, arg), width); });
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp>
Value CodeBuilder::arithmetic(Arg a, Arg b, Sign sign) {
  const Values x = unify({a, b});
  if (holds_floats(x[0])) return create<FloatOp>(x[0], x[1]);
  if (sign == Sign::is_signed) return create<SignedOp>(x[0], x[1]);
  return create<UnsignedOp>(x[0], x[1]);
}

Value CodeBuilder::add(Arg a, Arg b) { return arithmetic<arith::AddFOp, arith::AddIOp>(a, b); }
Value CodeBuilder::sub(Arg a, Arg b) { return arithmetic<arith::SubFOp, arith::SubIOp>(a, b); }
Value CodeBuilder::mul(Arg a, Arg b) { return arithmetic<arith::MulFOp, arith::MulIOp>(a, b); }
Value CodeBuilder::div(Arg a, Arg b, Sign sign) {
  return arithmetic<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, b, sign);
}
Value CodeBuilder::rem(Arg a, Arg b, Sign sign) {
  return arithmetic<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(a, b, sign);
}
Value CodeBuilder::min(Arg a, Arg b, Sign sign) {
  return arithmetic<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(a, b, sign);
}
Value CodeBuilder::max(Arg a, Arg b, Sign sign) {
  return arithmetic<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(a, b, sign);
}
Value CodeBuilder::copy_sign(Arg magnitude, Arg sign) {
  return arithmetic<math::CopySignOp, math::CopySignOp>(magnitude, sign);
}
Value CodeBuilder::bit_and(Arg a, Arg b) { return arithmetic<arith::AndIOp, arith::AndIOp>(a, b); }
Value CodeBuilder::bit_or(Arg a, Arg b) { return arithmetic<arith::OrIOp, arith::OrIOp>(a, b); }
Value CodeBuilder::bit_xor(Arg a, Arg b) { return arithmetic<arith::XOrIOp, arith::XOrIOp>(a, b); }
Value CodeBuilder::shift_left(Arg a, Arg count) {
  return arithmetic<arith::ShLIOp, arith::ShLIOp>(a, count);
}
Value CodeBuilder::shift_right(Arg a, Arg count, Sign sign) {
  return arithmetic<arith::ShRSIOp, arith::ShRSIOp, arith::ShRUIOp>(a, count, sign);
}

Value CodeBuilder::fma(Arg a, Arg b, Arg c) {
  const Values x = unify({a, b, c});
  if (!holds_floats(x[0])) return add(mul(x[0], x[1]), x[2]);
  return create<math::FmaOp>(x[0], x[1], x[2]);
}

Value CodeBuilder::unary(Unary function, Value x) {
  switch (function) {
    case Unary::negate:
      return holds_floats(x) ? create<arith::NegFOp>(x) : sub(0, x);
    case Unary::abs:
      return holds_floats(x) ? create<math::AbsFOp>(x) : max(x, sub(0, x));
    case Unary::sqrt:
      return create<math::SqrtOp>(x);
    case Unary::floor:
      return create<math::FloorOp>(x);
    case Unary::ceil:
      return create<math::CeilOp>(x);
    case Unary::round_even:
      return create<math::RoundEvenOp>(x);
    case Unary::round_away:
      return create<math::RoundOp>(x);
    case Unary::count_ones:
      return create<math::CtPopOp>(x);
    case Unary::leading_zeros:
      return create<math::CountLeadingZerosOp>(x);
  }
  llvm_unreachable("every function is handled");
}

Value CodeBuilder::compare(Arg a, Relation relation, Arg b, Sign sign) {
  using enum arith::CmpFPredicate;
  using enum arith::CmpIPredicate;
  static constexpr arith::CmpFPredicate kFloat[] = {OEQ, UNE, OLT, OLE, OGT, OGE};
  static constexpr arith::CmpIPredicate kInteger[2][6] = {{eq, ne, ult, ule, ugt, uge},
                                                          {eq, ne, slt, sle, sgt, sge}};
  const Values x = unify({a, b});
  const int row = static_cast<int>(relation);
  if (holds_floats(x[0])) return create<arith::CmpFOp>(kFloat[row], x[0], x[1]);
  return create<arith::CmpIOp>(kInteger[sign == Sign::is_signed][row], x[0], x[1]);
}

Value CodeBuilder::select(Value condition, Arg if_true, Arg if_false) {
  const Values x = unify({if_true, if_false}, width_of(condition));
  // As a mask, a scalar condition cannot be turned into a branch.
  return create<arith::SelectOp>(splat(condition, width_of(x[0])), x[0], x[1]);
}

Value CodeBuilder::convert(Value x, Type scalar, Sign sign) {
  const Type from = scalar_type_of(x), to = widened(scalar, width_of(x));
  if (from == scalar) return x;
  const bool grows = scalar.getIntOrFloatBitWidth() > from.getIntOrFloatBitWidth();
  const bool is_signed = sign == Sign::is_signed;
  if (isa<mlir::FloatType>(scalar)) {
    if (!holds_floats(x)) {
      return is_signed ? Value(create<arith::SIToFPOp>(to, x)) : create<arith::UIToFPOp>(to, x);
    }
    return grows ? Value(create<arith::ExtFOp>(to, x)) : create<arith::TruncFOp>(to, x);
  }
  if (!holds_floats(x)) {
    if (!grows) return create<arith::TruncIOp>(to, x);
    return is_signed ? Value(create<arith::ExtSIOp>(to, x)) : create<arith::ExtUIOp>(to, x);
  }
  // LLVM's own saturating conversion goes lane by lane. Both limits are exact as floats.
  const int bits = scalar.getIntOrFloatBitWidth() - is_signed;
  const double limit = std::ldexp(1.0, bits), lowest = is_signed ? -limit : 0.0;
  const Value too_large = compare(x, Relation::ge, limit);
  const Value raised = select(compare(x, Relation::lt, lowest), lowest, x);
  const Value safe = select(compare(x, Relation::lt, limit), raised, 0.0);
  return select(too_large, llvm::maskTrailingOnes<uint64_t>(bits), truncate(safe, scalar, sign));
}

Value CodeBuilder::truncate(Value x, Type scalar, Sign sign) {
  const Type to = widened(scalar, width_of(x));
  return sign == Sign::is_signed ? Value(create<arith::FPToSIOp>(to, x))
                                 : create<arith::FPToUIOp>(to, x);
}

Value CodeBuilder::bitcast(Value x, Type scalar) {
  if (scalar_type_of(x) == scalar) return x;
  return create<arith::BitcastOp>(widened(scalar, width_of(x)), x);
}

Value CodeBuilder::reinterpret(Value vector, Type scalar) {
  const int64_t bits = width_of(vector) * scalar_type_of(vector).getIntOrFloatBitWidth();
  return create<llvm_ir::BitcastOp>(widened(scalar, bits / scalar.getIntOrFloatBitWidth()), vector);
}

Value CodeBuilder::splat(Value x, int64_t width) {
  if (width_of(x) == width) return x;
  return create<vector::BroadcastOp>(widened(x.getType(), width), x);
}

Value CodeBuilder::shuffle(Value a, Value b, llvm::ArrayRef<int64_t> lanes) {
  if (width_of(a) == 1) {
    a = create<vector::BroadcastOp>(mlir::VectorType::get({1}, a.getType()), a);
    b = create<vector::BroadcastOp>(a.getType(), b);
  }
  const Value result = create<vector::ShuffleOp>(a, b, lanes);
  return lanes.size() == 1 ? create<vector::ExtractOp>(result, int64_t{0}) : result;
}

// Pairs of equal width, which LLVM keeps as one shuffle each.
Value CodeBuilder::concatenate(ValueRange vectors) {
  int64_t width = 0;
  for (Value vector : vectors) width += width_of(vector);
  Values parts(vectors);
  parts.resize(std::bit_ceil(parts.size()), parts.back());
  for (; parts.size() > 1; parts.truncate(parts.size() / 2)) {
    const auto lanes = llvm::to_vector(llvm::seq(std::min(2 * width_of(parts[0]), width)));
    for (size_t i = 0; i < parts.size(); i += 2)
      parts[i / 2] = shuffle(parts[i], parts[i + 1], lanes);
  }
  return parts[0];
}

Value CodeBuilder::any(Value mask) {
  if (width_of(mask) == 1) return mask;
  return create<vector::ReductionOp>(vector::CombiningKind::OR, mask);
}

Value CodeBuilder::allocate_on_stack(int64_t bytes) {
  const mlir::OpBuilder::InsertionGuard guard(builder_);
  const Value one = index(1);
  builder_.setInsertionPointAfterValue(one);
  return create<llvm_ir::AllocaOp>(
      pointer_type(), llvm_ir::LLVMArrayType::get(integer_type(8), bytes), one, kAlignment);
}

Value CodeBuilder::advance(Value pointer, Type element, Arg count) {
  if (!count.value && count.integer == 0) return pointer;
  const Value offset = index(count);
  return create<llvm_ir::GEPOp>(widened(pointer_type(), width_of(offset)), element, pointer,
                                offset);
}

Value CodeBuilder::load_volatile(Value pointer, Type element) {
  return create<llvm_ir::LoadOp>(element, pointer, alignment_of(element), /*isVolatile=*/true);
}

Value CodeBuilder::load(Value pointer, Type element, int64_t width, Value mask, int alignment) {
  const Type type = widened(element, width);
  if (!mask) return create<llvm_ir::LoadOp>(type, pointer, alignment_of(element, alignment));
  return create<llvm_ir::MaskedLoadOp>(type, pointer, mask, splat(constant(element, 0), width),
                                       alignment_of(element));
}

Value CodeBuilder::gather(Value pointers, Type element, Value mask, int alignment) {
  const int64_t width = width_of(pointers);
  if (!mask) mask = splat(constant(integer_type(1), 1), width);
  const Value zeros = splat(constant(element, 0), width);
  return create<llvm_ir::masked_gather>(zeros.getType(), pointers, mask, ValueRange(zeros),
                                        alignment_of(element, alignment));
}

void CodeBuilder::store(Value value, Value pointer, int alignment) {
  create<llvm_ir::StoreOp>(value, pointer, alignment_of(scalar_type_of(value), alignment));
}

void CodeBuilder::copy_bytes(Value to, Value from, int64_t bytes) {
  create<llvm_ir::MemcpyOp>(to, from, index(bytes), /*isVolatile=*/false);
}

void CodeBuilder::prefetch(Value pointer, bool is_urgent) {
  create<llvm_ir::Prefetch>(pointer, /*rw=*/0, /*hint=*/is_urgent ? 3 : 2, /*cache=*/1);
}

}  // namespace weft
