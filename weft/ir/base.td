// The three dialects of the graph IR, and the types and traits that their ops share.
//
// Each X_ops.td becomes weft/ir/X_ops.h.inc and X_ops.cc.inc. To add a file of ops to the weft
// dialect, derive them from Weft_Op and pass them to WeftDialect::add_ops from make_context().

#ifndef WEFT_IR_BASE_TD
#define WEFT_IR_BASE_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// A dialect of which weft has a part. Its other ops are parsed loosely, so that one message can
// name them all.
class PartialDialect<string declarations = ""> : Dialect {
  let extraClassDeclaration = declarations # [{
    std::optional<ParseOpHook> getParseOperationHook(::llvm::StringRef) const override {
      return ParseOpHook(::weft::ir::parse_unknown_op);
    }
  }];
}

defvar kAttributeSyntax = [{
  ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser&, ::mlir::Type) const override;
  void printAttribute(::mlir::Attribute, ::mlir::DialectAsmPrinter&) const override;
}];

def Stablehlo_Dialect : PartialDialect<kAttributeSyntax # [{
  ::mlir::Type parseType(::mlir::DialectAsmParser&) const override;
}]> {
  let name = "stablehlo";
  let cppNamespace = "::weft::stablehlo";
  let summary = "The statically shaped, single-device part of StableHLO";
  let hasConstantMaterializer = 1;
}

def Chlo_Dialect : PartialDialect<> {
  let name = "chlo";
  let cppNamespace = "::weft::chlo";
  let summary = "The functions beyond StableHLO that JAX emits";
}

def Weft_Dialect : Dialect {
  let name = "weft";
  let cppNamespace = "::weft::ir";
  let summary = "What StableHLO lacks";
  let extraClassDeclaration = [{
    template <typename... Ops>
    void add_ops() { addOperations<Ops...>(); }
  }];
}

class Weft_Op<string mnemonic, list<Trait> traits = []> : Op<Weft_Dialect, mnemonic, traits>;

class TensorWith<string kinds, string description>
    : Type<CPred<"::weft::ir::is_tensor_of($_self, ::weft::ir::" # kinds # ")">,
           "a statically shaped tensor of " # description, "::mlir::RankedTensorType">;

def Tensor : TensorWith<"kAnyKind", "booleans, integers, floats or complex numbers">;
def BoolTensor : TensorWith<"kBool", "booleans">;
def IntegerTensor : TensorWith<"kInteger", "integers">;
def BitsTensor : TensorWith<"kBoolOrInteger", "booleans or integers">;
def FloatTensor : TensorWith<"kFloat", "floats">;
def ComplexTensor : TensorWith<"kComplex", "complex numbers">;
def InexactTensor : TensorWith<"kInexact", "floats or complex numbers">;
def RealTensor : TensorWith<"kReal", "integers or floats">;
def NumberTensor : TensorWith<"kNumber", "numbers">;
def SignedTensor : TensorWith<"kSignedOrInexact", "signed numbers">;

// I64Attr, but read as a signed number.
def IntAttr : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer attribute"> {
  let convertFromStorage = "$_self.getInt()";
}

// Each element of the result depends only on the operands' elements at the same index.
def ElementwiseOp : NativeOpTrait<"Elementwise"> { let cppNamespace = "::weft::ir"; }

// MLIR's own record would also generate type inference for each op, which nothing here uses.
def SameOperandsAndResultType : NativeOpTrait<"SameOperandsAndResultType">;

defvar RegionOp = [RecursivelySpeculatable, RecursiveMemoryEffects];

// An op whose syntax is its operands, its attributes and its types.
class PlainOp<Dialect dialect, string mnemonic, list<Trait> traits>
    : Op<dialect, mnemonic, !listconcat(traits, [Pure])> {
  let hasCustomAssemblyFormat = 1;
  let extraClassDefinition = [{
    ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser& parser,
                                         ::mlir::OperationState& state) {
      return ::weft::ir::parse_plain_op(parser, state);
    }
    void $cppClass::print(::mlir::OpAsmPrinter& printer) {
      ::weft::ir::print_plain_op(printer, *this);
    }
  }];
}

class UnaryOp<Dialect dialect, string mnemonic, Type type>
    : PlainOp<dialect, mnemonic, [ElementwiseOp, SameOperandsAndResultType]> {
  let arguments = (ins type:$operand);
  let results = (outs type:$result);
}

class BinaryOp<Dialect dialect, string mnemonic, Type type, list<Trait> traits = []>
    : PlainOp<dialect, mnemonic, !listconcat(traits, [ElementwiseOp, SameOperandsAndResultType])> {
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
}

#endif  // WEFT_IR_BASE_TD
