#include "weft/ir/stablehlo/syntax.h"

#include "mlir/IR/DialectImplementation.h"

using mlir::AsmParser;
using mlir::AsmPrinter;
using mlir::failure;
using mlir::OpAsmParser;
using mlir::OpAsmPrinter;
using mlir::Operation;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;
using Delimiter = AsmParser::Delimiter;
using Operands = llvm::SmallVector<OpAsmParser::UnresolvedOperand>;

namespace weft::ir {

// The types are `(A, B) -> C`, CHLO's `A, B -> C`, one type for all, or select's `predicate, rest`.
namespace {

// Of a complex tensor's real and imaginary parts.
mlir::Type parts_type(mlir::Type type) {
  const auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
  const auto complex =
      tensor ? llvm::dyn_cast<mlir::ComplexType>(tensor.getElementType()) : nullptr;
  return complex ? tensor.clone(tensor.getShape(), complex.getElementType()) : type;
}

}  // namespace

ParseResult parse_plain_op(OpAsmParser& parser, OperationState& state) {
  Operands operands;
  llvm::SmallVector<mlir::Type> types;
  if (parser.parseOperandList(operands) || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonTypeList(types)) {
    return failure();
  }
  if (auto function = llvm::dyn_cast<mlir::FunctionType>(types[0]); function && types.size() == 1) {
    state.addTypes(function.getResults());
    types = llvm::to_vector(function.getInputs());
  } else if (succeeded(parser.parseOptionalArrow())) {
    if (parser.parseTypeList(state.types)) return failure();
  } else {
    state.addTypes(types.back());
    types.resize(operands.size(), state.types[0]);
    if (state.name.getStringRef() == stablehlo::ComplexOp::getOperationName())
      types.assign(operands.size(), parts_type(state.types[0]));
  }
  return parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands);
}

ParseResult parse_unknown_op(OpAsmParser& parser, OperationState& state) {
  const auto skip_one = [&] {
    OpAsmParser::UnresolvedOperand operand;
    llvm::StringRef word;
    llvm::APInt number;
    std::string text;  // As an attribute, it would take the op's type for its own.
    mlir::Attribute attribute;
    return succeeded(parser.parseOptionalComma()) || succeeded(parser.parseOptionalEqual()) ||
           succeeded(parser.parseOptionalString(&text)) ||
           succeeded(parser.parseOptionalKeyword(&word)) ||
           parser.parseOptionalOperand(operand).has_value() ||
           parser.parseOptionalInteger(number).has_value() ||
           (parser.parseOptionalAttribute(attribute).has_value() && attribute);
  };
  for (llvm::SMLoc last; failed(parser.parseOptionalColon());) {
    if (last == parser.getCurrentLocation())
      return parser.emitError(parser.getNameLoc(), "is not one that weft supports");
    last = parser.getCurrentLocation();
    skip_one();
  }
  llvm::SmallVector<mlir::Type> types;
  if (parser.parseTypeList(types)) return failure();
  if (succeeded(parser.parseOptionalArrow())) return parser.parseTypeList(state.types);
  const auto function = llvm::dyn_cast<mlir::FunctionType>(types[0]);
  // An op that is given no name, such as sdy.sharding_group, has no result.
  if (parser.getNumResults() > 0) state.addTypes(function ? function.getResults() : types.back());
  return success();
}

void print_plain_op(OpAsmPrinter& printer, Operation* op) {
  if (op->getNumOperands() > 0) printer << ' ' << op->getOperands();
  printer.printOptionalAttrDict(op->getAttrs());
  printer << " : ";
  const mlir::Type result = op->getResult(0).getType();
  const bool is_uniform =
      llvm::all_of(op->getOperandTypes(), [&](mlir::Type type) { return type == result; }) &&
      !llvm::isa<stablehlo::ReshapeOp, stablehlo::BitcastConvertOp,
                 stablehlo::DynamicUpdateSliceOp>(op);
  if (llvm::isa<chlo::ChloDialect>(op->getDialect())) {
    printer << op->getOperandTypes() << " -> " << result;
  } else if (llvm::isa<stablehlo::SelectOp>(op)) {
    printer << op->getOperand(0).getType() << ", " << result;
  } else if (is_uniform) {
    printer << result;
  } else {
    printer.printFunctionalType(op);
  }
}

mlir::FailureOr<Dims> parse_dims(AsmParser& parser) {
  Dims dims;
  const auto parse_one = [&] { return parser.parseInteger(dims.emplace_back()); };
  if (parser.parseCommaSeparatedList(Delimiter::Square, parse_one)) return failure();
  return dims;
}

void print_dims(AsmPrinter& printer, DimsRef dims) {
  printer << '[';
  llvm::interleaveComma(dims, printer);
  printer << ']';
}

}  // namespace weft::ir

namespace weft::stablehlo {
namespace {

using ir::Dims;
using ir::DimsRef;
using ir::print_dims;

ParseResult parse_dims(AsmParser& parser, Dims& dims) {
  mlir::FailureOr<Dims> parsed = ir::parse_dims(parser);
  if (succeeded(parsed)) dims = *parsed;
  return failure(failed(parsed));
}

// Parses `key = value, ...`, where `parse_value` returns nothing for a key that it does not know.
ParseResult parse_fields(
    AsmParser& parser, Delimiter delimiter,
    llvm::function_ref<mlir::OptionalParseResult(llvm::StringRef)> parse_value) {
  return parser.parseCommaSeparatedList(delimiter, [&]() -> ParseResult {
    llvm::StringRef key;
    if (parser.parseKeyword(&key) || parser.parseEqual()) return failure();
    const mlir::OptionalParseResult result = parse_value(key);
    if (result.has_value()) return *result;
    return parser.emitError(parser.getCurrentLocation(), "unknown field '") << key << "'";
  });
}

// One of a convolution's three layouts: where its two lettered and its spatial dimensions are.
struct Layout {
  int64_t first = -1, second = -1;
  Dims spatial;
};

ParseResult parse_layout(AsmParser& parser, llvm::StringRef first, llvm::StringRef second,
                         Layout& layout) {
  Dims labels;
  const auto parse_one = [&]() -> ParseResult {
    int64_t& label = labels.emplace_back(-1);
    for (auto [letter, place] : {std::pair(first, &layout.first), {second, &layout.second}}) {
      if (failed(parser.parseOptionalKeyword(letter))) continue;
      *place = labels.size() - 1;
      return success();
    }
    return parser.parseInteger(label);
  };
  if (parser.parseCommaSeparatedList(Delimiter::Square, parse_one)) return failure();
  for (int64_t label = 0; llvm::is_contained(labels, label); ++label) {
    layout.spatial.push_back(llvm::find(labels, label) - labels.begin());
  }
  if (layout.first >= 0 && layout.second >= 0 && layout.spatial.size() + 2 == labels.size()) {
    return success();
  }
  return parser.emitError(parser.getCurrentLocation(), "a layout names ")
         << first << ", " << second << " and each spatial dimension once";
}

void print_layout(AsmPrinter& printer, const char* letters, int64_t first, int64_t second,
                  DimsRef spatial) {
  printer << '[';
  llvm::interleaveComma(llvm::seq<int64_t>(spatial.size() + 2), printer, [&](int64_t dim) {
    if (dim == first || dim == second) {
      printer << letters[dim == second];
    } else {
      printer << llvm::find(spatial, dim) - spatial.begin();
    }
  });
  printer << ']';
}

// The op of a body that `applies` can abbreviate, or null.
Operation* applied_op(ReduceOp reduce) {
  mlir::Block& body = reduce.getBody().front();
  Operation& op = body.front();
  const bool is_brief = reduce.getInputs().size() == 1 && body.getOperations().size() == 2 &&
                        op.hasTrait<mlir::OpTrait::IsCommutative>() && op.getAttrs().empty() &&
                        llvm::equal(op.getOperands(), body.getArguments()) &&
                        llvm::equal(op.getResults(), body.back().getOperands());
  return is_brief ? &op : nullptr;
}

ParseResult build_applied_body(OpAsmParser& parser, OperationState& state, llvm::StringRef name) {
  const auto applied = mlir::RegisteredOperationName::lookup(name, parser.getContext());
  if (!applied || !applied->hasTrait<ir::Elementwise>() || state.operands.size() != 2) {
    return parser.emitError(parser.getNameLoc(), "`applies` takes one input and an elementwise op");
  }
  const mlir::Type type = state.operands[1].getType();
  mlir::OpBuilder builder(parser.getContext());
  const mlir::Location location = state.location;
  mlir::Block* body =
      builder.createBlock(state.addRegion(), {}, {type, type}, {location, location});
  Operation* op = builder.create(location, applied->getIdentifier(), body->getArguments(), type);
  ReturnOp::create(builder, location, op->getResults());
  return success();
}

// reducer(%a0: T0, %b0: T0) (%a1: T1, %b1: T1) {...}, whose block takes a0, a1, b0, b1.
ParseResult parse_reducer(OpAsmParser& parser, OperationState& state) {
  const size_t count = state.operands.size() / 2;
  llvm::SmallVector<OpAsmParser::Argument> arguments(2 * count);
  if (parser.parseKeyword("reducer")) return failure();
  for (size_t i = 0; i < count; ++i) {
    if (parser.parseLParen() || parser.parseArgument(arguments[i], /*allowType=*/true) ||
        parser.parseComma() || parser.parseArgument(arguments[count + i], /*allowType=*/true) ||
        parser.parseRParen()) {
      return failure();
    }
  }
  return parser.parseRegion(*state.addRegion(), arguments);
}

}  // namespace

ParseResult parseFloatFormat(AsmParser& parser, mlir::IntegerAttr& exponent,
                             mlir::IntegerAttr& mantissa) {
  llvm::StringRef word;
  if (parser.parseKeyword(&word)) return failure();
  int32_t exponent_bits, mantissa_bits;
  if (!word.consume_front("e") || word.consumeInteger(10, exponent_bits) ||
      !word.consume_front("m") || word.getAsInteger(10, mantissa_bits)) {
    return parser.emitError(parser.getCurrentLocation(), "expected a format such as e8m23");
  }
  exponent = parser.getBuilder().getI32IntegerAttr(exponent_bits);
  mantissa = parser.getBuilder().getI32IntegerAttr(mantissa_bits);
  return success();
}

void printFloatFormat(AsmPrinter& printer, Operation*, mlir::IntegerAttr exponent,
                      mlir::IntegerAttr mantissa) {
  printer << 'e' << exponent.getInt() << 'm' << mantissa.getInt();
}

ParseResult parseRanges(AsmParser& parser, mlir::DenseI64ArrayAttr& starts,
                        mlir::DenseI64ArrayAttr& limits, mlir::DenseI64ArrayAttr& strides) {
  Dims start, limit, stride;
  const auto parse_one = [&] {
    stride.push_back(1);
    return failure(parser.parseInteger(start.emplace_back()) || parser.parseColon() ||
                   parser.parseInteger(limit.emplace_back()) ||
                   (succeeded(parser.parseOptionalColon()) && parser.parseInteger(stride.back())));
  };
  if (parser.parseCommaSeparatedList(Delimiter::Square, parse_one)) return failure();
  starts = parser.getBuilder().getDenseI64ArrayAttr(start);
  limits = parser.getBuilder().getDenseI64ArrayAttr(limit);
  strides = parser.getBuilder().getDenseI64ArrayAttr(stride);
  return success();
}

void printRanges(AsmPrinter& printer, Operation*, DimsRef starts, DimsRef limits, DimsRef strides) {
  printer << '[';
  llvm::interleaveComma(llvm::zip(starts, limits, strides), printer, [&](auto range) {
    const auto [start, limit, stride] = range;
    printer << start << ':' << limit;
    if (stride != 1) printer << ':' << stride;
  });
  printer << ']';
}

ParseResult parseLeadingOperands(OpAsmParser& parser,
                                 llvm::SmallVectorImpl<OpAsmParser::UnresolvedOperand>& list) {
  for (OpAsmParser::UnresolvedOperand operand;; list.push_back(operand)) {
    const mlir::OptionalParseResult result = parser.parseOptionalOperand(operand);
    if (!result.has_value()) return success();
    if (*result || parser.parseComma()) return failure();
  }
}

void printLeadingOperands(OpAsmPrinter& printer, Operation*, mlir::OperandRange list) {
  if (!list.empty()) printer << list << ',';
}

ParseResult parseTuple(AsmParser& parser, llvm::SmallVectorImpl<mlir::Type>& elements,
                       mlir::Type& tuple) {
  mlir::TupleType parsed;
  if (parser.parseType(parsed)) return failure();
  llvm::append_range(elements, parsed.getTypes());
  tuple = parsed;
  return success();
}

void printTuple(AsmPrinter& printer, Operation*, mlir::TypeRange, mlir::Type tuple) {
  printer << tuple;
}

ParseResult parseContraction(AsmParser& parser, DotDimensionNumbersAttr& numbers,
                             mlir::ArrayAttr& precision, DotAlgorithmAttr& algorithm) {
  Dims batching[2], contracting[2];
  const auto parse_pair = [&](Dims* pair) {
    return failure(parse_dims(parser, pair[0]) || parser.parseKeyword("x") ||
                   parse_dims(parser, pair[1]));
  };
  llvm::SmallVector<mlir::Attribute> levels;
  const auto parse_level = [&] {
    return failure(!levels.emplace_back(PrecisionAttr::parse(parser, {})));
  };
  const auto parse_value = [&](llvm::StringRef key) -> mlir::OptionalParseResult {
    if (key == "batching_dims") return parse_pair(batching);
    if (key == "contracting_dims") return parse_pair(contracting);
    if (key == "precision") return parser.parseCommaSeparatedList(Delimiter::Square, parse_level);
    if (key == "algorithm") return parser.parseCustomAttributeWithFallback(algorithm);
    return std::nullopt;
  };
  if (parse_fields(parser, Delimiter::None, parse_value)) return failure();
  if (!levels.empty()) precision = parser.getBuilder().getArrayAttr(levels);
  numbers = DotDimensionNumbersAttr::get(parser.getContext(), batching[0], batching[1],
                                         contracting[0], contracting[1]);
  return success();
}

void printContraction(AsmPrinter& printer, Operation*, DotDimensionNumbersAttr numbers,
                      mlir::ArrayAttr precision, DotAlgorithmAttr algorithm) {
  const auto print_pair = [&](const char* key, DimsRef lhs, DimsRef rhs) {
    print_dims(printer << key << " = ", lhs);
    print_dims(printer << " x ", rhs);
  };
  if (!numbers.getLhsBatchingDimensions().empty()) {
    print_pair("batching_dims", numbers.getLhsBatchingDimensions(),
               numbers.getRhsBatchingDimensions());
    printer << ", ";
  }
  print_pair("contracting_dims", numbers.getLhsContractingDimensions(),
             numbers.getRhsContractingDimensions());
  if (precision) {
    printer << ", precision = [";
    llvm::interleaveComma(precision.getAsRange<PrecisionAttr>(), printer, [&](PrecisionAttr level) {
      printer << stringifyPrecision(level.getValue());
    });
    printer << ']';
  }
  if (algorithm) algorithm.print(printer << ", algorithm = ");
}

ParseResult parseLayouts(AsmParser& parser, ConvDimensionNumbersAttr& numbers) {
  Layout input, kernel, output;
  if (parse_layout(parser, "b", "f", input) || parser.parseKeyword("x") ||
      parse_layout(parser, "i", "o", kernel) || parser.parseArrow() ||
      parse_layout(parser, "b", "f", output)) {
    return failure();
  }
  numbers = ConvDimensionNumbersAttr::get(
      parser.getContext(), input.first, input.second, input.spatial, kernel.first, kernel.second,
      kernel.spatial, output.first, output.second, output.spatial);
  return success();
}

void printLayouts(AsmPrinter& printer, Operation*, ConvDimensionNumbersAttr numbers) {
  print_layout(printer, "bf", numbers.getInputBatchDimension(), numbers.getInputFeatureDimension(),
               numbers.getInputSpatialDimensions());
  print_layout(printer << 'x', "io", numbers.getKernelInputFeatureDimension(),
               numbers.getKernelOutputFeatureDimension(), numbers.getKernelSpatialDimensions());
  print_layout(printer << "->", "bf", numbers.getOutputBatchDimension(),
               numbers.getOutputFeatureDimension(), numbers.getOutputSpatialDimensions());
}

mlir::Attribute ConvDimensionNumbersAttr::parse(AsmParser& parser, mlir::Type) {
  ConvDimensionNumbersAttr numbers;
  if (parser.parseLess() || parseLayouts(parser, numbers) || parser.parseGreater()) return {};
  return numbers;
}

void ConvDimensionNumbersAttr::print(AsmPrinter& printer) const {
  printLayouts(printer << '<', nullptr, *this);
  printer << '>';
}

ParseResult parseWindow(AsmParser& parser, mlir::DenseI64ArrayAttr& strides,
                        mlir::DenseIntElementsAttr& padding, mlir::DenseI64ArrayAttr& lhs_dilation,
                        mlir::DenseI64ArrayAttr& rhs_dilation, mlir::DenseBoolArrayAttr& reversal) {
  const auto parse_padding = [&]() -> ParseResult {
    Dims edges;
    const auto parse_pair = [&] {
      return failure(parser.parseLSquare() || parser.parseInteger(edges.emplace_back()) ||
                     parser.parseComma() || parser.parseInteger(edges.emplace_back()) ||
                     parser.parseRSquare());
    };
    if (parser.parseCommaSeparatedList(Delimiter::Square, parse_pair)) return failure();
    const int64_t rank = edges.size() / 2;
    padding = mlir::DenseIntElementsAttr::get(ir::tensor_type(parser.getContext(), i64, {rank, 2}),
                                              DimsRef(edges));
    return success();
  };
  const auto parse_value = [&](llvm::StringRef key) -> mlir::OptionalParseResult {
    if (key == "stride") return parser.parseCustomAttributeWithFallback(strides);
    if (key == "pad") return parse_padding();
    if (key == "lhs_dilate") return parser.parseCustomAttributeWithFallback(lhs_dilation);
    if (key == "rhs_dilate") return parser.parseCustomAttributeWithFallback(rhs_dilation);
    if (key == "reverse") return parser.parseCustomAttributeWithFallback(reversal);
    return std::nullopt;
  };
  return parse_fields(parser, Delimiter::Braces, parse_value);
}

void printWindow(AsmPrinter& printer, Operation*, mlir::DenseI64ArrayAttr strides,
                 mlir::DenseIntElementsAttr padding, mlir::DenseI64ArrayAttr lhs_dilation,
                 mlir::DenseI64ArrayAttr rhs_dilation, mlir::DenseBoolArrayAttr reversal) {
  const char* separator = "";
  const auto field = [&](const char* key) -> AsmPrinter& {
    return printer << std::exchange(separator, ", ") << key << " = ";
  };
  printer << '{';
  if (strides) strides.print(field("stride"));
  if (padding) {
    const Dims edges(padding.getValues<int64_t>());
    field("pad") << '[';
    llvm::interleaveComma(llvm::seq(edges.size() / 2), printer,
                          [&](size_t i) { print_dims(printer, DimsRef(edges).slice(2 * i, 2)); });
    printer << ']';
  }
  if (lhs_dilation) lhs_dilation.print(field("lhs_dilate"));
  if (rhs_dilation) rhs_dilation.print(field("rhs_dilate"));
  if (reversal) reversal.print(field("reverse"));
  printer << '}';
}

ParseResult ConstantOp::parse(OpAsmParser& parser, OperationState& state) {
  mlir::DenseElementsAttr value;
  if (parser.parseOptionalAttrDict(state.attributes)) return failure();
  if (succeeded(parser.parseOptionalKeyword("dense_resource")))
    return parser.emitError(parser.getNameLoc(), "was left out of the text (dense_resource)");
  if (parser.parseAttribute(value)) return failure();
  state.getOrAddProperties<Properties>().value = value;
  state.addTypes(value.getType());
  return success();
}

void ConstantOp::print(OpAsmPrinter& printer) {
  printer.printOptionalAttrDict((*this)->getAttrs(), {"value"});
  printer << ' ' << getValue();
}

ParseResult OptimizationBarrierOp::parse(OpAsmParser& parser, OperationState& state) {
  if (parser.parseOptionalAttrDict(state.attributes)) return failure();
  if (succeeded(parser.parseOptionalLParen())) return parser.parseRParen();
  Operands operands;
  return failure(
      parser.parseOperandList(operands) || parser.parseColonTypeList(state.types) ||
      parser.resolveOperands(operands, state.types, parser.getNameLoc(), state.operands));
}

void OptimizationBarrierOp::print(OpAsmPrinter& printer) {
  printer.printOptionalAttrDict((*this)->getAttrs());
  if (getOperands().empty()) {
    printer << "()";
  } else {
    printer << ' ' << getOperands() << " : " << getOperandTypes();
  }
}

ParseResult ReduceOp::parse(OpAsmParser& parser, OperationState& state) {
  Operands operands, inits;
  const auto parse_pair = [&] {
    return failure(parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
                   parser.parseKeyword("init") || parser.parseColon() ||
                   parser.parseOperand(inits.emplace_back()) || parser.parseRParen());
  };
  llvm::StringRef applied;
  Dims dimensions;
  mlir::FunctionType type;
  if (parser.parseCommaSeparatedList(parse_pair) ||
      (succeeded(parser.parseOptionalKeyword("applies")) && parser.parseKeyword(&applied)) ||
      parser.parseKeyword("across") || parser.parseKeyword("dimensions") || parser.parseEqual() ||
      parse_dims(parser, dimensions) || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type)) {
    return failure();
  }
  operands.append(inits);
  if (parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(), state.operands)) {
    return failure();
  }
  state.addTypes(type.getResults());
  state.getOrAddProperties<Properties>().dimensions =
      parser.getBuilder().getDenseI64ArrayAttr(dimensions);
  return applied.empty() ? parse_reducer(parser, state)
                         : build_applied_body(parser, state, applied);
}

void ReduceOp::print(OpAsmPrinter& printer) {
  const size_t count = getInputs().size();
  llvm::interleaveComma(llvm::seq(count), printer, [&](size_t i) {
    printer << '(' << getInputs()[i] << " init: " << getInitValues()[i] << ')';
  });
  Operation* applied = applied_op(*this);
  if (applied) printer << " applies " << applied->getName().getStringRef();
  print_dims(printer << " across dimensions = ", getDimensions());
  printer.printOptionalAttrDict((*this)->getAttrs(), {"dimensions"});
  printer << " : ";
  printer.printFunctionalType(*this);
  if (applied) return;
  printer.printNewline();
  printer << " reducer";
  for (size_t i = 0; i < count; ++i) {
    printer << '(';
    printer.printRegionArgument(getBody().getArgument(i));
    printer << ", ";
    printer.printRegionArgument(getBody().getArgument(count + i));
    printer << ") ";
  }
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

ParseResult WhileOp::parse(OpAsmParser& parser, OperationState& state) {
  llvm::SmallVector<OpAsmParser::Argument> arguments;
  Operands operands;
  if (parser.parseAssignmentList(arguments, operands) ||
      (!operands.empty() && parser.parseColonTypeList(state.types)) ||
      parser.resolveOperands(operands, state.types, parser.getNameLoc(), state.operands)) {
    return failure();
  }
  for (auto [argument, type] : llvm::zip(arguments, state.types)) argument.type = type;
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseKeyword("cond") || parser.parseRegion(*state.addRegion(), arguments) ||
                 parser.parseKeyword("do") || parser.parseRegion(*state.addRegion(), arguments));
}

// Sibling regions number their arguments alike, so one list of names serves both.
void WhileOp::print(OpAsmPrinter& printer) {
  printer << '(';
  llvm::interleaveComma(llvm::seq(getNumOperands()), printer, [&](unsigned i) {
    printer << getBody().getArgument(i) << " = " << getOperands()[i];
  });
  printer << ')';
  if (getNumOperands() > 0) printer << " : " << getOperandTypes();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs());
  printer.printNewline();
  printer << "cond ";
  printer.printRegion(getCond(), /*printEntryBlockArgs=*/false);
  printer << " do ";
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

}  // namespace weft::stablehlo
