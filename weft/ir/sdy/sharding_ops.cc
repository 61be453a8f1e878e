#include "weft/ir/sdy/sharding_ops.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"

// clang-format off
#include "weft/ir/sdy_dialect.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "weft/ir/sdy_attributes.cc.inc"
#define GET_OP_CLASSES
#include "weft/ir/sharding_ops.cc.inc"
// clang-format on

namespace weft::sdy {
namespace {

using mlir::ArrayAttr;
using mlir::AsmParser;
using mlir::Attribute;
using mlir::LogicalResult;
using mlir::Operation;
using mlir::ParseResult;
using mlir::StringAttr;
using mlir::Value;
using Delimiter = AsmParser::Delimiter;

constexpr llvm::StringLiteral kAttribute = "sdy.sharding";
constexpr llvm::StringLiteral kAxis = "x";

ParseResult refuse(AsmParser& parser, const llvm::Twine& what) {
  return parser.emitError(parser.getCurrentLocation(), "weft does not support " + what);
}

// {"x", "y", ?}
ParseResult parse_axes(AsmParser& parser, ArrayAttr& axes, bool& open) {
  llvm::SmallVector<Attribute> names;
  const ParseResult result =
      parser.parseCommaSeparatedList(Delimiter::Braces, [&]() -> ParseResult {
        if (succeeded(parser.parseOptionalQuestion())) return open = true, mlir::success();
        std::string name;
        if (parser.parseString(&name)) return mlir::failure();
        if (succeeded(parser.parseOptionalColon()))
          return refuse(parser, "a sharding over a sub-axis");
        names.push_back(parser.getBuilder().getStringAttr(name));
        return mlir::success();
      });
  axes = parser.getBuilder().getArrayAttr(names);
  return result;
}

// [<...>, <...>]
ParseResult parse_shardings(AsmParser& parser, ShardingsAttr& parsed) {
  llvm::SmallVector<ShardingAttr> list;
  const ParseResult result = parser.parseCommaSeparatedList(Delimiter::Square, [&] {
    list.push_back(llvm::cast_if_present<ShardingAttr>(ShardingAttr::parse(parser, {})));
    return mlir::success(bool(list.back()));
  });
  if (succeeded(result)) parsed = ShardingsAttr::get(parser.getContext(), list);
  return result;
}

void print_shardings(mlir::AsmPrinter& printer, ShardingsAttr list) {
  printer << '[';
  llvm::interleaveComma(list.getShardings(), printer,
                        [&](ShardingAttr each) { each.print(printer); });
  printer << ']';
}

bool is_resolved(ShardingAttr sharding) { return llvm::isa<MeshAttr>(sharding.getMesh()); }

LogicalResult verify_sharding(Operation* op, ShardingAttr sharding, Value value) {
  if (std::ssize(sharding.getAxes()) != ir::rank_of(value)) {
    return op->emitOpError("has a sharding of ")
           << sharding.getAxes().size() << " dimensions for " << value.getType();
  }
  const auto uses =
      llvm::count_if(sharding.getAxes(), [](ArrayAttr axes) { return !axes.empty(); });
  if (!is_resolved(sharding) || uses <= 1) return mlir::success();
  return op->emitOpError("splits several dimensions over one axis");
}

// The type of a whole tensor, from that of one device's share.
mlir::Type whole_type(Value share, int64_t devices, int dim) {
  ir::Dims shape(ir::shape_of(share));
  if (dim >= 0) shape[dim] *= devices;
  return ir::type_of(share).clone(shape);
}

// Each sharding of the module, with its mesh in place and without the axes of size one.
class Resolver {
 public:
  explicit Resolver(mlir::ModuleOp module) : meshes_(module) {}

  LogicalResult visit(Operation* op) {
    op_ = op;
    if (auto constraint = llvm::dyn_cast<ShardingConstraintOp>(op)) {
      constraint.setShardingAttr(resolve(constraint.getSharding()));
    } else if (auto manual = llvm::dyn_cast<ManualComputationOp>(op)) {
      manual.setInShardingsAttr(resolve(manual.getInShardings()));
      manual.setOutShardingsAttr(resolve(manual.getOutShardings()));
    } else if (auto function = llvm::dyn_cast<mlir::func::FuncOp>(op)) {
      if (!function.isExternal()) visit_function(function);
    } else if (const Attribute found = op->removeDiscardableAttr(kAttribute)) {
      const auto list = llvm::dyn_cast<ShardingsAttr>(found);
      if (!list || list.getShardings().size() != op->getNumResults()) {
        return op->emitOpError("needs one sharding for each result");
      }
      for (auto [result, sharding] : llvm::zip(op->getResults(), list.getShardings()))
        constrain_uses(result, sharding);
    }
    return mlir::failure(failed_);
  }

 private:
  void visit_function(mlir::func::FuncOp function) {
    const auto name = StringAttr::get(function.getContext(), kAttribute);
    for (mlir::BlockArgument argument : function.getArguments()) {
      if (const Attribute found = function.removeArgAttr(argument.getArgNumber(), name))
        constrain_uses(argument, found);
    }
    Operation* end = &function.front().back();
    for (unsigned i = 0; i < function.getNumResults() && i < end->getNumOperands(); ++i) {
      if (const Attribute found = function.removeResultAttr(i, name))
        end->setOperand(i, constrained(ir::Builder(end), end->getOperand(i), found));
    }
  }

  void constrain_uses(Value value, Attribute sharding) {
    ir::Builder b(op_);
    b.setInsertionPointAfterValue(value);
    const Value result = constrained(b, value, sharding);
    if (result != value) value.replaceAllUsesExcept(result, result.getDefiningOp());
  }

  Value constrained(ir::Builder b, Value value, Attribute attribute) {
    const auto sharding = llvm::dyn_cast<ShardingAttr>(attribute);
    if (sharding) return ShardingConstraintOp::create(b, value.getType(), value, resolve(sharding));
    complain("has an sdy.sharding that is not a sharding");
    return value;
  }

  ShardingAttr resolve(ShardingAttr sharding) {
    auto mesh = llvm::dyn_cast<MeshAttr>(sharding.getMesh());
    if (const auto name = llvm::dyn_cast<mlir::FlatSymbolRefAttr>(sharding.getMesh())) {
      auto definition = meshes_.lookup<MeshOp>(name.getValue());
      if (!definition) return complain("names the unknown mesh @" + name.getValue()), sharding;
      mesh = definition.getMesh();
    }
    mlir::Builder b(sharding.getContext());
    const auto axes = llvm::map_to_vector(sharding.getAxes(), [&](ArrayAttr names) {
      for (StringAttr name : names.getAsRange<StringAttr>()) {
        if (name != mesh.getAxis() && !llvm::is_contained(mesh.getIdle(), name))
          complain("is sharded over the axis \"" + name.getValue() + "\", which its mesh lacks");
      }
      return llvm::is_contained(names, mesh.getAxis()) ? b.getArrayAttr(mesh.getAxis())
                                                       : b.getArrayAttr({});
    });
    mesh = MeshAttr::get(b.getContext(), mesh.getAxis(), mesh.getDevices(), /*idle=*/{});
    return ShardingAttr::get(b.getContext(), mesh, axes, sharding.getOpen());
  }

  ShardingsAttr resolve(ShardingsAttr list) {
    return ShardingsAttr::get(
        list.getContext(),
        llvm::map_to_vector(list.getShardings(), [&](ShardingAttr each) { return resolve(each); }));
  }

  void complain(const llvm::Twine& message) {
    if (!std::exchange(failed_, true)) op_->emitOpError(message);
  }

  mlir::SymbolTable meshes_;
  Operation* op_ = nullptr;
  bool failed_ = false;
};

}  // namespace

void SdyDialect::initialize() {
  allowUnknownOperations();
  addAttributes<MeshAttr, ShardingAttr, ShardingsAttr>();
  addOperations<ManualComputationOp, MeshOp, ReturnOp, ShardingConstraintOp>();
}

// An attribute that only advises Shardy, such as op_sharding_rule, is kept as text.
Attribute SdyDialect::parseAttribute(mlir::DialectAsmParser& parser, mlir::Type type) const {
  llvm::StringRef mnemonic;
  Attribute attribute;
  if (generatedAttributeParser(parser, &mnemonic, type, attribute).has_value()) return attribute;
  mlir::Builder& builder = parser.getBuilder();
  return mlir::OpaqueAttr::get(builder.getStringAttr(getNamespace()), parser.getFullSymbolSpec(),
                               builder.getNoneType());
}

void SdyDialect::printAttribute(Attribute attribute, mlir::DialectAsmPrinter& printer) const {
  (void)generatedAttributePrinter(attribute, printer);
}

Attribute MeshAttr::parse(AsmParser& parser, mlir::Type) {
  StringAttr axis;
  int64_t devices = 1;
  llvm::SmallVector<StringAttr> idle;
  const auto parse_axis = [&]() -> ParseResult {
    std::string name;
    int64_t size = 0;
    if (parser.parseString(&name) || parser.parseEqual() || parser.parseInteger(size))
      return mlir::failure();
    if (size < 1 || size > kMaxDevices) return refuse(parser, llvm::Twine(size) + " devices");
    if (size == 1) {
      idle.push_back(parser.getBuilder().getStringAttr(name));
      return mlir::success();
    }
    if (axis) {
      return refuse(parser, "a sharding over a mesh of several axes (" + axis.getValue() + " and " +
                                name + ")");
    }
    axis = parser.getBuilder().getStringAttr(name);
    devices = size;
    return mlir::success();
  };
  int64_t next = 0;
  const auto parse_id = [&]() -> ParseResult {
    int64_t id = 0;
    if (parser.parseInteger(id)) return mlir::failure();
    if (id == next++ || !axis) return mlir::success();
    return refuse(parser, "a sharding over a mesh whose device_ids are out of order");
  };

  if (parser.parseLess() || parser.parseCommaSeparatedList(Delimiter::Square, parse_axis))
    return {};
  if (succeeded(parser.parseOptionalComma()) &&
      (parser.parseKeyword("device_ids") || parser.parseEqual() ||
       parser.parseCommaSeparatedList(Delimiter::Square, parse_id))) {
    return {};
  }
  return parser.parseGreater() ? MeshAttr() : get(parser.getContext(), axis, devices, idle);
}

void MeshAttr::print(mlir::AsmPrinter& printer) const {
  printer << "<[";
  llvm::ListSeparator comma;
  if (getAxis()) printer << llvm::StringRef(comma) << getAxis() << '=' << getDevices();
  for (StringAttr name : getIdle()) printer << llvm::StringRef(comma) << name << "=1";
  printer << "]>";
}

Attribute ShardingAttr::parse(AsmParser& parser, mlir::Type) {
  if (parser.parseLess()) return {};
  Attribute mesh;
  if (succeeded(parser.parseOptionalKeyword("mesh"))) {
    mesh = MeshAttr::parse(parser, {});
  } else if (StringAttr name; succeeded(parser.parseSymbolName(name))) {
    mesh = mlir::FlatSymbolRefAttr::get(name);
  }
  llvm::SmallVector<ArrayAttr> axes;
  bool open = false;
  const auto parse_dimension = [&] {
    llvm::StringRef priority;  // It only orders Shardy's own propagation.
    const ParseResult result = parse_axes(parser, axes.emplace_back(), open);
    if (succeeded(result)) (void)parser.parseOptionalKeyword(&priority);
    return result;
  };
  if (!mesh || parser.parseComma() ||
      parser.parseCommaSeparatedList(Delimiter::Square, parse_dimension)) {
    return {};
  }
  while (succeeded(parser.parseOptionalComma())) {
    llvm::StringRef key;
    ArrayAttr replicated;
    if (parser.parseKeyword(&key)) return {};
    if (key != "replicated") {
      (void)refuse(parser, "a sharding with " + key + " axes");
      return {};
    }
    if (parser.parseEqual() || parse_axes(parser, replicated, open)) return {};
  }
  return parser.parseGreater() ? ShardingAttr() : get(parser.getContext(), mesh, axes, open);
}

void ShardingAttr::print(mlir::AsmPrinter& printer) const {
  printer << '<';
  if (const auto mesh = llvm::dyn_cast<MeshAttr>(getMesh())) {
    printer << "mesh";
    mesh.print(printer);
  } else {
    printer << getMesh();
  }
  printer << ", [";
  llvm::interleaveComma(getAxes(), printer, [&](ArrayAttr names) {
    printer << '{';
    llvm::interleaveComma(names, printer);
    printer << (getOpen() && names.empty() ? "?}" : "}");
  });
  printer << "]>";
}

ShardingAttr ShardingAttr::along(mlir::MLIRContext* context, int64_t devices, int64_t rank,
                                 int dim) {
  mlir::Builder b(context);
  llvm::SmallVector<ArrayAttr> axes(rank, b.getArrayAttr({}));
  const StringAttr axis = devices > 1 ? b.getStringAttr(kAxis) : nullptr;
  if (axis && dim >= 0) axes[dim] = b.getArrayAttr(axis);
  return get(context, MeshAttr::get(context, axis, devices, /*idle=*/{}), axes, /*open=*/false);
}

int64_t ShardingAttr::devices() const { return llvm::cast<MeshAttr>(getMesh()).getDevices(); }

int ShardingAttr::dim() const {
  const auto* found = llvm::find_if(getAxes(), [](ArrayAttr names) { return !names.empty(); });
  return found == getAxes().end() ? -1 : found - getAxes().begin();
}

Attribute ShardingsAttr::parse(AsmParser& parser, mlir::Type) {
  ShardingsAttr list;
  if (parser.parseLess() || parse_shardings(parser, list) || parser.parseGreater()) return {};
  return list;
}

void ShardingsAttr::print(mlir::AsmPrinter& printer) const {
  printer << '<';
  print_shardings(printer, *this);
  printer << '>';
}

LogicalResult ShardingConstraintOp::verify() {
  return verify_sharding(*this, getSharding(), getInput());
}

ParseResult ManualComputationOp::parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
  Properties& properties = state.getOrAddProperties<Properties>();
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<mlir::OpAsmParser::Argument> arguments;
  mlir::FunctionType type;
  bool open = false;
  const auto key = [&](llvm::StringRef name) {
    return parser.parseKeyword(name) || parser.parseEqual();
  };
  if (parser.parseOperandList(operands, Delimiter::Paren) || key("in_shardings") ||
      parse_shardings(parser, properties.in_shardings) || key("out_shardings") ||
      parse_shardings(parser, properties.out_shardings) || key("manual_axes") ||
      parse_axes(parser, properties.manual_axes, open) ||
      parser.parseArgumentList(arguments, Delimiter::Paren, /*allowType=*/true) ||
      parser.parseRegion(*state.addRegion(), arguments, /*enableNameShadowing=*/true) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColonType(type)) {
    return mlir::failure();
  }
  state.addTypes(type.getResults());
  return parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(), state.operands);
}

void ManualComputationOp::print(mlir::OpAsmPrinter& printer) {
  printer << '(' << getInputs() << ") in_shardings=";
  print_shardings(printer, getInShardings());
  printer << " out_shardings=";
  print_shardings(printer, getOutShardings());
  printer << " manual_axes={";
  llvm::interleaveComma(getManualAxes(), printer);
  printer << "} (";
  llvm::interleaveComma(getBody().getArguments(), printer, [&](mlir::BlockArgument argument) {
    printer.printRegionArgument(argument);
  });
  printer << ") ";
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
  printer.printOptionalAttrDict((*this)->getDiscardableAttrDictionary().getValue());
  printer << " : ";
  printer.printFunctionalType(*this);
}

LogicalResult ManualComputationOp::verifyRegions() {
  if (getBody().front().empty() || !llvm::isa<ReturnOp>(getBody().front().back())) {
    return emitOpError("has a region that does not end in sdy.return");
  }
  const auto verify_side = [&](ShardingsAttr list, mlir::ValueRange wholes,
                               mlir::ValueRange shares) -> LogicalResult {
    if (list.getShardings().size() != wholes.size() || shares.size() != wholes.size()) {
      return emitOpError("needs a sharding and a share for each operand and result");
    }
    for (auto [sharding, whole, share] : llvm::zip(list.getShardings(), wholes, shares)) {
      if (failed(verify_sharding(*this, sharding, whole))) return mlir::failure();
      if (!is_resolved(sharding)) continue;
      const auto mesh = llvm::cast<MeshAttr>(sharding.getMesh());
      if (mesh.getAxis() && !llvm::is_contained(getManualAxes(), mesh.getAxis())) {
        return emitOpError("leaves the axis ")
               << mesh.getAxis() << " to the compiler, which weft does not support";
      }
      if (mesh.getDevices() != devices() || !ir::is_tensor_of(share.getType(), ir::kAnyKind) ||
          ir::rank_of(share) != ir::rank_of(whole) ||
          whole_type(share, devices(), sharding.dim()) != whole.getType()) {
        return emitOpError() << "has " << share.getType() << " as a share of " << whole.getType();
      }
    }
    return mlir::success();
  };
  return mlir::success(
      succeeded(verify_side(getInShardings(), getInputs(), getBody().getArguments())) &&
      succeeded(verify_side(getOutShardings(), getResults(), ir::returned_by(getBody()))));
}

int64_t ManualComputationOp::devices() {
  for (ShardingsAttr list : {getInShardings(), getOutShardings()}) {
    for (ShardingAttr sharding : list.getShardings()) {
      if (is_resolved(sharding)) return sharding.devices();
    }
  }
  return 1;
}

LogicalResult resolve_shardings(mlir::ModuleOp module) {
  Resolver resolver(module);
  if (module.walk([&](Operation* op) -> mlir::WalkResult { return resolver.visit(op); })
          .wasInterrupted()) {
    return mlir::failure();
  }
  module.walk([](Operation* op) {
    if (auto constraint = llvm::dyn_cast<ShardingConstraintOp>(op)) {
      const ShardingAttr sharding = constraint.getSharding();
      const bool is_free = sharding.getOpen() || sharding.getAxes().empty();
      if (sharding.devices() > 1 && (sharding.dim() >= 0 || !is_free)) return;
      constraint.replaceAllUsesWith(constraint.getInput());
    }
    if (llvm::isa<MeshOp, ShardingConstraintOp>(op)) op->erase();
  });
  return mlir::success();
}

Value constrain(ir::Builder& b, Value x, int64_t devices, int dim) {
  if (devices == 1) return x;
  return ShardingConstraintOp::create(
      b, x.getType(), x, ShardingAttr::along(b.getContext(), devices, ir::rank_of(x), dim));
}

ManualComputationOp build_manual(ir::Builder& b, int64_t devices, mlir::ValueRange inputs,
                                 llvm::ArrayRef<int> in_dims, llvm::ArrayRef<int> out_dims,
                                 mlir::Region& body) {
  llvm::SmallVector<ShardingAttr> ins, outs;
  const auto along = [&](Value value, int dim) {
    return ShardingAttr::along(b.getContext(), devices, ir::rank_of(value), dim);
  };
  for (auto [input, dim] : llvm::zip_equal(inputs, in_dims)) ins.push_back(along(input, dim));

  ir::Values operands(inputs);
  llvm::DenseMap<Value, Value> passed;
  llvm::SmallPtrSet<mlir::Block*, 4> inside;
  body.walk<mlir::WalkOrder::PreOrder>([&](mlir::Block* block) { inside.insert(block); });
  body.walk([&](Operation* op) {
    for (mlir::OpOperand& use : op->getOpOperands()) {
      if (inside.contains(use.get().getParentBlock())) continue;
      Value& argument = passed[use.get()];
      if (!argument) {
        argument = body.addArgument(use.get().getType(), use.get().getLoc());
        operands.push_back(use.get());
        ins.push_back(along(argument, -1));
      }
      use.set(argument);
    }
  });

  Operation* end = &body.front().back();
  llvm::SmallVector<mlir::Type> types;
  for (auto [share, dim] : llvm::zip_equal(end->getOperands(), out_dims)) {
    outs.push_back(along(share, dim));
    types.push_back(whole_type(share, devices, dim));
  }
  ir::Builder(end).create<ReturnOp>(end->getOperands());
  end->erase();
  auto op =
      ManualComputationOp::create(b, types, operands, ShardingsAttr::get(b.getContext(), ins),
                                  ShardingsAttr::get(b.getContext(), outs),
                                  devices > 1 ? b.getStrArrayAttr({kAxis}) : b.getArrayAttr({}));
  op.getBody().takeBody(body);
  return op;
}

}  // namespace weft::sdy
