#include "weft/ir/stablehlo/collective_ops.h"

#include "weft/ir/sdy/sharding_ops.h"

#define GET_OP_CLASSES
#include "weft/ir/collective_ops.cc.inc"

namespace weft {
namespace {

using ir::Dims;
using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

LogicalResult verify_groups(Operation* op) {
  const mlir::DenseIntElementsAttr groups = ir::groups_of(op);
  if (!groups || !groups.getElementType().isSignlessInteger(64)) {
    return op->emitOpError("needs replica_groups of 64-bit integers");
  }
  const ir::DimsRef shape = groups.getType().getShape();
  if (shape.size() != 2 || groups.empty() || groups.size() > sdy::kMaxDevices) {
    return op->emitOpError("needs replica_groups that list its devices");
  }
  Dims ids(groups.getValues<int64_t>());
  // The root of these comes first.
  if (llvm::isa<stablehlo::CollectiveBroadcastOp, stablehlo::CollectiveReduceOp>(op))
    llvm::sort(ids);
  if (shape[1] == 1 || (shape[0] == 1 && ids == ir::dim_range(0, shape[1]))) return mlir::success();
  return op->emitOpError("has replica_groups other than one group of all devices in order, ")
         << "which weft does not support";
}

LogicalResult verify_reducer(Operation* op) {
  mlir::Block& body = op->getRegion(0).front();
  const mlir::Type scalar = ir::type_of(op->getOperand(0)).clone(ir::DimsRef());
  const auto is_scalar = [&](mlir::Type type) { return type == scalar; };
  if (body.getNumArguments() == 2 && llvm::all_of(body.getArgumentTypes(), is_scalar) &&
      !body.empty() && llvm::isa<stablehlo::ReturnOp>(body.back()) &&
      body.back().getNumOperands() == 1 && is_scalar(body.back().getOperand(0).getType())) {
    return verify_groups(op);
  }
  return op->emitOpError("needs a region from two values of ") << scalar << " to one";
}

// The result is the operand, cut between the devices along one dimension and joined along another.
LogicalResult verify_reshaping(Operation* op, std::optional<int64_t> cut,
                               std::optional<int64_t> joined) {
  if (failed(verify_groups(op))) return mlir::failure();
  const int64_t devices = ir::group_size(op);
  Dims shape(ir::shape_of(op->getOperand(0)));
  for (const std::optional<int64_t> dim : {cut, joined}) {
    if (dim && (*dim < 0 || *dim >= std::ssize(shape))) {
      return op->emitOpError("names dimension ") << *dim << ", which its operand lacks";
    }
  }
  if (cut && shape[*cut] % devices != 0) {
    return op->emitOpError("cannot cut ") << shape[*cut] << " into " << devices << " equal parts";
  }
  if (cut) shape[*cut] /= devices;
  if (joined) shape[*joined] *= devices;
  const mlir::Type wanted = ir::type_of(op->getOperand(0)).clone(shape);
  if (op->getResult(0).getType() == wanted) return mlir::success();
  return op->emitOpError("must give ") << wanted;
}

template <size_t kCount>
size_t position_of(llvm::StringRef name, const std::string_view (&names)[kCount]) {
  return llvm::find(names, std::string_view(name)) - names;
}

// With the attributes by which JAX says that the ids are those of a mesh's devices.
template <typename Op>
Op create_collective(ir::Builder& b, Value x, ir::DimsRef shape, ir::DimsRef ids) {
  typename Op::Properties properties;
  properties.replica_groups =
      mlir::DenseIntElementsAttr::get(b.type(i64, {1, std::ssize(ids)}), ids);
  properties.channel_handle = mlir::OpaqueAttr::get(
      b.getStringAttr("stablehlo"), "channel_handle<handle = 1, type = 1>", b.getNoneType());
  if (!std::is_same_v<Op, stablehlo::CollectiveBroadcastOp>) {
    properties.use_global_device_ids = b.getUnitAttr();
  }
  return Op::create(b, mlir::TypeRange(ir::type_of(x).clone(shape)), mlir::ValueRange(x),
                    properties);
}

Value with_reducer(ir::Builder& b, Operation* op, ir::Combiner combiner) {
  const mlir::Type scalar = b.type(ir::dtype_of(op->getResult(0)));
  b.build_region(op->getRegion(0), {scalar, scalar}, [&](mlir::ValueRange pair) {
    return ir::Values{b.combine(combiner, pair[0], pair[1])};
  });
  return op->getResult(0);
}

}  // namespace

namespace stablehlo {

LogicalResult AllReduceOp::verify() { return verify_reducer(*this); }
LogicalResult CollectiveBroadcastOp::verify() { return verify_groups(*this); }

LogicalResult CollectiveReduceOp::verify() {
  const int64_t count = getNumResults();
  if (count == 0 || getNumOperands() != count + getHasDynamicRoot() ||
      !llvm::equal(getInputs().take_front(count).getTypes(), getResultTypes())) {
    return emitOpError("needs a result of each operand's type");
  }
  if (getHasDynamicRoot() && ir::array_type_of(getInputs().back()) != ArrayType{i32, {count}}) {
    return emitOpError("needs an i32 root for each operand");
  }
  return verify_reducer(*this);
}

LogicalResult ReduceScatterOp::verify() {
  if (failed(verify_reducer(*this))) return mlir::failure();
  return verify_reshaping(*this, getScatterDimension(), std::nullopt);
}

LogicalResult AllGatherOp::verify() {
  return verify_reshaping(*this, std::nullopt, getAllGatherDim());
}

LogicalResult AllToAllOp::verify() {
  if (failed(verify_reshaping(*this, getSplitDimension(), getConcatDimension())))
    return mlir::failure();
  if (getSplitCount() == ir::group_size(*this)) return mlir::success();
  return emitOpError("needs a split_count that is its number of devices");
}

LogicalResult CollectivePermuteOp::verify() {
  const mlir::DenseIntElementsAttr pairs = getSourceTargetPairs();
  if (pairs.getType().getRank() != 2 || pairs.getType().getDimSize(1) != 2) {
    return emitOpError("needs source_target_pairs of two columns");
  }
  llvm::DenseSet<int64_t> seen[2];
  for (auto [i, id] : llvm::enumerate(pairs.getValues<int64_t>())) {
    if (id < 0 || id >= sdy::kMaxDevices || !seen[i % 2].insert(id).second) {
      return emitOpError("has a source or target that is out of range or repeated: ") << id;
    }
  }
  return mlir::success();
}

}  // namespace stablehlo

namespace ir {

LogicalResult CollectiveOp::verify() {
  using Kind = Collective::Kind;
  if (position_of(getKind(), Collective::kKindNames) == std::size(Collective::kKindNames) ||
      position_of(getReduction(), Collective::kReductionNames) ==
          std::size(Collective::kReductionNames) ||
      getDevices() > sdy::kMaxDevices || getRoot() < 0 || getRoot() >= getDevices()) {
    return emitOpError("has an unknown kind, reduction or device");
  }
  const Kind kind = describe().kind;
  const auto agree = [&](Value x, Value y) {
    return dtype_of(x) == dtype_of(y) &&
           element_count(x) * (kind == Kind::all_gather ? getDevices() : 1) ==
               element_count(y) * (kind == Kind::reduce_scatter ? getDevices() : 1);
  };
  const bool fits = kind == Kind::device_index
                        ? getInputs().empty() && getNumResults() == 1 &&
                              array_type_of(getResult(0)) == ArrayType{u32}
                        : getNumResults() > 0 && llvm::equal(getInputs(), getResults(), agree);
  return fits ? mlir::success() : emitOpError("has results that do not suit its operands");
}

Collective CollectiveOp::describe() {
  return {.kind = static_cast<Collective::Kind>(position_of(getKind(), Collective::kKindNames)),
          .reduction = static_cast<Collective::Reduction>(
              position_of(getReduction(), Collective::kReductionNames)),
          .devices = static_cast<int>(getDevices()),
          .root = static_cast<int>(getRoot()),
          .fingerprint = getFingerprint(),
          .overlaps = getOverlaps()};
}

bool CollectiveOp::is_in_place() {
  const Collective::Kind kind = describe().kind;
  return kind == Collective::Kind::all_reduce || kind == Collective::Kind::broadcast;
}

int64_t CollectiveOp::bytes() {
  int64_t bytes = 0;
  for (auto [x, y] : llvm::zip(getInputs(), getResults())) {
    bytes += std::max(array_type_of(x).byte_size(), array_type_of(y).byte_size());
  }
  return bytes;
}

void add_collective_ops(mlir::Dialect& stablehlo, WeftDialect& weft) {
  using namespace weft::stablehlo;
  [&]<typename... Ops>() {
    (mlir::RegisteredOperationName::insert<Ops>(stablehlo), ...);
  }.operator()<AllGatherOp, AllReduceOp, AllToAllOp, CollectiveBroadcastOp, CollectivePermuteOp,
               CollectiveReduceOp, PartitionIdOp, ReduceScatterOp, ReplicaIdOp>();
  weft.add_ops<AwaitOp, CollectiveOp>();
}

bool is_collective(Operation* op) {
  using namespace stablehlo;
  return llvm::isa<AllGatherOp, AllReduceOp, AllToAllOp, CollectiveBroadcastOp, CollectivePermuteOp,
                   ReduceScatterOp>(op);
}

mlir::DenseIntElementsAttr groups_of(Operation* op) {
  return op->getAttrOfType<mlir::DenseIntElementsAttr>(kReplicaGroups);
}

int64_t group_size(Operation* op) {
  auto permute = llvm::dyn_cast<stablehlo::CollectivePermuteOp>(op);
  if (!permute) return groups_of(op).getType().getDimSize(1);
  int64_t last = 0;
  for (int64_t id : permute.getSourceTargetPairs().getValues<int64_t>()) last = std::max(last, id);
  return last + 1;
}

int64_t root_of(stablehlo::CollectiveBroadcastOp op) {
  return *groups_of(op).value_begin<int64_t>();
}

Value all_reduce(Builder& b, Value x, int64_t devices, Combiner combiner) {
  if (devices == 1) return x;
  return with_reducer(
      b, create_collective<stablehlo::AllReduceOp>(b, x, shape_of(x), dim_range(0, devices)),
      combiner);
}

Value all_reduce(Builder& b, Value x, int64_t devices, mlir::Region& reducer) {
  if (devices == 1) return x;
  auto op = create_collective<stablehlo::AllReduceOp>(b, x, shape_of(x), dim_range(0, devices));
  b.build_region(op.getComputation(), reducer.getArgumentTypes(),
                 [&](mlir::ValueRange pair) { return b.inline_region(reducer, pair); });
  return op;
}

Value reduce_scatter(Builder& b, Value x, int64_t devices, int64_t dim) {
  if (devices == 1) return x;
  Dims shape(shape_of(x));
  shape[dim] /= devices;
  auto op = create_collective<stablehlo::ReduceScatterOp>(b, x, shape, dim_range(0, devices));
  op.setScatterDimension(dim);
  return with_reducer(b, op, Combiner::kAdd);
}

Value all_gather(Builder& b, Value x, int64_t devices, int64_t dim) {
  if (devices == 1) return x;
  Dims shape(shape_of(x));
  shape[dim] *= devices;
  auto op = create_collective<stablehlo::AllGatherOp>(b, x, shape, dim_range(0, devices));
  op.setAllGatherDim(dim);
  return op;
}

Value broadcast_from(Builder& b, Value x, int64_t devices, int64_t root) {
  if (devices == 1) return x;
  return create_collective<stablehlo::CollectiveBroadcastOp>(b, x, shape_of(x),
                                                             join(root, other_dims(devices, root)));
}

Value device_index(Builder& b) {
  return b.convert(stablehlo::PartitionIdOp::create(b, b.type(u32)), i32);
}

}  // namespace ir
}  // namespace weft
