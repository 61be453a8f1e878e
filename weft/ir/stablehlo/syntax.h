// The pieces of StableHLO's pretty form that ODS cannot describe. Only generated code calls these,
// and it dictates the names of the custom directives.

#pragma once

#include "weft/ir/ops.h"
#include "weft/ir/types.h"

namespace weft::ir {

// %a, %b {attributes} : types
mlir::ParseResult parse_plain_op(mlir::OpAsmParser& parser, mlir::OperationState& state);
void print_plain_op(mlir::OpAsmPrinter& printer, mlir::Operation* op);

// [1, 2]
mlir::FailureOr<Dims> parse_dims(mlir::AsmParser& parser);
void print_dims(mlir::AsmPrinter& printer, DimsRef dims);

}  // namespace weft::ir

namespace weft::stablehlo {

// e8m23
mlir::ParseResult parseFloatFormat(mlir::AsmParser& parser, mlir::IntegerAttr& exponent,
                                   mlir::IntegerAttr& mantissa);
void printFloatFormat(mlir::AsmPrinter& printer, mlir::Operation*, mlir::IntegerAttr exponent,
                      mlir::IntegerAttr mantissa);

// [0:4, 1:9:2]
mlir::ParseResult parseRanges(mlir::AsmParser& parser, mlir::DenseI64ArrayAttr& starts,
                              mlir::DenseI64ArrayAttr& limits, mlir::DenseI64ArrayAttr& strides);
void printRanges(mlir::AsmPrinter& printer, mlir::Operation*, ir::DimsRef starts,
                 ir::DimsRef limits, ir::DimsRef strides);

// %a, %b,
mlir::ParseResult parseLeadingOperands(
    mlir::OpAsmParser& parser, llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>& list);
void printLeadingOperands(mlir::OpAsmPrinter& printer, mlir::Operation*, mlir::OperandRange list);

// tuple<a, b>, which gives the operands' types too.
mlir::ParseResult parseTuple(mlir::AsmParser& parser, llvm::SmallVectorImpl<mlir::Type>& elements,
                             mlir::Type& tuple);
void printTuple(mlir::AsmPrinter& printer, mlir::Operation*, mlir::TypeRange, mlir::Type tuple);

// batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [..], algorithm = <..>
mlir::ParseResult parseContraction(mlir::AsmParser& parser, DotDimensionNumbersAttr& numbers,
                                   mlir::ArrayAttr& precision, DotAlgorithmAttr& algorithm);
void printContraction(mlir::AsmPrinter& printer, mlir::Operation*, DotDimensionNumbersAttr numbers,
                      mlir::ArrayAttr precision, DotAlgorithmAttr algorithm);

// [b, 0, f]x[0, i, o]->[b, 0, f]
mlir::ParseResult parseLayouts(mlir::AsmParser& parser, ConvDimensionNumbersAttr& numbers);
void printLayouts(mlir::AsmPrinter& printer, mlir::Operation*, ConvDimensionNumbersAttr numbers);

// {stride = [2], pad = [[1, 1]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]}
mlir::ParseResult parseWindow(mlir::AsmParser& parser, mlir::DenseI64ArrayAttr& strides,
                              mlir::DenseIntElementsAttr& padding,
                              mlir::DenseI64ArrayAttr& lhs_dilation,
                              mlir::DenseI64ArrayAttr& rhs_dilation,
                              mlir::DenseBoolArrayAttr& reversal);
void printWindow(mlir::AsmPrinter& printer, mlir::Operation*, mlir::DenseI64ArrayAttr strides,
                 mlir::DenseIntElementsAttr padding, mlir::DenseI64ArrayAttr lhs_dilation,
                 mlir::DenseI64ArrayAttr rhs_dilation, mlir::DenseBoolArrayAttr reversal);

}  // namespace weft::stablehlo
