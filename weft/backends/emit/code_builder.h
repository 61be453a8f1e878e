// Builds kernel code in the arith, math, vector, scf and LLVM dialects. A value is a scalar or a
// vector; where the two meet, the scalar is repeated across the lanes.

#pragma once

#include <concepts>
#include <cstdint>

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace weft {

using Values = llvm::SmallVector<mlir::Value>;

// A value, or a literal that takes the type of the value beside it.
struct Arg {
  Arg(mlir::Value value) : value(value) {}
  Arg(double real) : real(real) {}
  Arg(std::integral auto integer) : real(integer), integer(integer) {}

  mlir::Value value;
  double real = 0;
  int64_t integer = 0;
};

// For floats, `ne` holds if either side is NaN, and the others do not.
enum class Relation : uint8_t { eq, ne, lt, le, gt, ge };
enum class Sign : bool { is_unsigned, is_signed };

enum class Unary : uint8_t {
  negate,
  abs,
  sqrt,
  floor,
  ceil,
  round_even,
  round_away,
  count_ones,
  leading_zeros
};

// 1 for a scalar.
int64_t width_of(mlir::Value value);
mlir::Type scalar_type_of(mlir::Value value);

// Code is only ever appended to a block. A loop joins its parent block once its body is complete,
// so while the body is built, whatever is appended to an outer block lands before the loop.
class CodeBuilder {
 public:
  using Value = mlir::Value;
  using Type = mlir::Type;
  using ValueRange = mlir::ValueRange;

  static void load_dialects(mlir::MLIRContext& context);
  // `module` is a builtin.module or a gpu.module.
  explicit CodeBuilder(mlir::Operation* module) : module_(module), builder_(module->getContext()) {}

  Type integer_type(int bits) { return builder_.getIntegerType(bits); }
  Type float_type(int bits) { return bits == 64 ? builder_.getF64Type() : builder_.getF32Type(); }
  Type half_type() { return builder_.getF16Type(); }
  Type bf16_type() { return builder_.getBF16Type(); }
  Type pointer_type();

  // `body` takes the arguments, and returns the result if there is one.
  void define_function(llvm::StringRef name, llvm::ArrayRef<Type> arguments, Type result,
                       llvm::function_ref<Value(ValueRange)> body);
  // Promises that the pointers which the last function takes never overlap, and has it inlined.
  void mark_pointers_distinct();
  Value call(llvm::StringRef name, ValueRange arguments, Type result = {});
  Value intrinsic(const std::string& name, ValueRange arguments, Type result);
  // Calls a scalar function once for each lane.
  Value call_per_lane(llvm::StringRef name, ValueRange arguments);

  mlir::Block* block() const { return builder_.getBlock(); }
  void append_to(mlir::Block* block) { builder_.setInsertionPointToEnd(block); }

  // The counter has the type of the bounds.
  Values for_loop(Arg begin, Arg end, ValueRange inits,
                  llvm::function_ref<Values(Value counter, ValueRange carries)> body);
  Values while_loop(ValueRange inits, llvm::function_ref<Value(ValueRange)> condition,
                    llvm::function_ref<Values(ValueRange)> body);
  Values if_else(Value condition, llvm::ArrayRef<Type> results, llvm::function_ref<Values()> then,
                 llvm::function_ref<Values()> otherwise = nullptr);

  // A literal index is an i64.
  Value constant(Type scalar_type, Arg literal);
  Value index(Arg x) { return x.value ? x.value : constant(integer_type(64), x); }
  Value like(Value model, Arg x) {
    return splat(constant(scalar_type_of(model), x), width_of(model));
  }
  Value iota(Type scalar_type, int64_t width);

  Value add(Arg a, Arg b);
  Value sub(Arg a, Arg b);
  Value mul(Arg a, Arg b);
  // The integer forms are undefined for a zero divisor, and for overflow.
  Value div(Arg a, Arg b, Sign sign = Sign::is_signed);
  Value rem(Arg a, Arg b, Sign sign = Sign::is_signed);
  // a * b + c, rounded once. Nothing else is ever contracted.
  Value fma(Arg a, Arg b, Arg c);
  // The float forms propagate NaN, and order -0 below +0.
  Value min(Arg a, Arg b, Sign sign = Sign::is_signed);
  Value max(Arg a, Arg b, Sign sign = Sign::is_signed);
  Value copy_sign(Arg magnitude, Arg sign);
  Value unary(Unary function, Value x);

  Value bit_and(Arg a, Arg b);
  Value bit_or(Arg a, Arg b);
  Value bit_xor(Arg a, Arg b);
  // Undefined for a count of the type's width or more.
  Value shift_left(Arg a, Arg count);
  Value shift_right(Arg a, Arg count, Sign sign);

  Value compare(Arg a, Relation relation, Arg b, Sign sign = Sign::is_signed);
  // Null stands for true.
  Value both(Value x, Value y) { return x && y ? bit_and(x, y) : x ? x : y; }
  Value select(Value condition, Arg if_true, Arg if_false);

  // Changes the number's type. Float to integer saturates, and takes NaN to zero.
  Value convert(Value x, Type scalar_type, Sign sign = Sign::is_signed);
  // Float to integer, for a float that is known to fit.
  Value truncate(Value x, Type scalar_type, Sign sign);
  Value bitcast(Value x, Type scalar_type);

  // The same bits, as a vector of more lanes or fewer.
  Value reinterpret(Value vector, Type scalar_type);
  Value splat(Value x, int64_t width);
  // Lanes of a followed by those of b. One lane gives a scalar.
  Value shuffle(Value a, Value b, llvm::ArrayRef<int64_t> lanes);
  // Of vectors of one width.
  Value concatenate(ValueRange vectors);
  Value any(Value mask);
  Value all(Value mask) { return bit_xor(any(bit_xor(mask, 1)), 1); }

  // Aligned for any vector, and alive for the whole function.
  Value allocate_on_stack(int64_t bytes);
  // `pointer` moved by a count of elements; a vector of counts gives a vector of pointers.
  Value advance(Value pointer, Type element, Arg count);
  // Lanes that are off in `mask` touch no memory. An alignment of zero is that of an element.
  // Of something that another thread may change.
  Value load_volatile(Value pointer, Type element);
  Value load(Value pointer, Type element, int64_t width = 1, Value mask = {}, int alignment = 0);
  Value gather(Value pointers, Type element, Value mask = {}, int alignment = 0);
  void store(Value value, Value pointer, int alignment = 0);
  void copy_bytes(Value to, Value from, int64_t bytes);
  // Asks for a line to be brought near: if it is urgent, into the first-level cache. Any address
  // will do.
  void prefetch(Value pointer, bool is_urgent = false);

 private:
  Values unify(std::initializer_list<Arg> args, int64_t width = 1);
  template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
  Value arithmetic(Arg a, Arg b, Sign sign = Sign::is_signed);
  template <typename Op, typename... Args>
  Op create(Args&&... args);
  mlir::Block* top_level() const { return &module_->getRegion(0).front(); }
  Values fill_block(mlir::Block* block, llvm::function_ref<Values()> body);

  mlir::Operation* module_;
  mlir::OpBuilder builder_;
  mlir::Block* entry_ = nullptr;
  llvm::DenseMap<mlir::Attribute, Value> constants_;
};

}  // namespace weft
