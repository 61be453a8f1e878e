#include "weft/passes/analysis/views.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Matchers.h"

namespace weft {
namespace {

// Splits and joins only within runs of dimensions of equal size, so that the others keep their
// exact expressions.
Index reshape_index(IndexSpace& space, const Index& index, llvm::ArrayRef<int64_t> from,
                    llvm::ArrayRef<int64_t> to) {
  Index result;
  for (size_t i = 0; result.size() < to.size();) {
    const size_t j = result.size();
    size_t i_end = i, j_end = j + 1;
    for (int64_t have = 1, want = to[j]; have != want;) {
      if (have < want) {
        have *= from[i_end++];
      } else {
        want *= to[j_end++];
      }
    }
    const IndexExpr position =
        space.linearize(std::span(index).subspan(i, i_end - i), from.slice(i, i_end - i));
    llvm::append_range(result, space.delinearize(position, to.slice(j, j_end - j)));
    i = i_end;
  }
  return result;
}

}  // namespace

int64_t byte_size(mlir::Value tensor) {
  return element_count(tensor) * size_of(ir::dtype_of(tensor));
}

bool is_view(mlir::Operation* op) {
  using namespace stablehlo;
  return isa<ReshapeOp, TransposeOp, BroadcastInDimOp, SliceOp, DynamicSliceOp, ReverseOp,
             ir::WindowsOp>(op);
}

bool is_solver(mlir::Operation* op) {
  return isa<stablehlo::CholeskyOp, stablehlo::TriangularSolveOp, ir::LuOp>(op);
}

bool is_control_flow(mlir::Operation* op) { return isa<stablehlo::WhileOp, stablehlo::CaseOp>(op); }

mlir::SplatElementsAttr splat_of(mlir::Value tensor) {
  mlir::SplatElementsAttr splat;
  mlir::matchPattern(tensor, mlir::m_Constant(&splat));
  return splat;
}

mlir::Value strip_reshapes(mlir::Value tensor) {
  while (auto reshape = tensor.getDefiningOp<stablehlo::ReshapeOp>()) tensor = reshape.getOperand();
  return tensor;
}

void erase_dead_ops(mlir::Block& block) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op)) op.erase();
  }
}

Index operand_index(IndexSpace& space, mlir::Operation* view, const Index& index) {
  const llvm::ArrayRef<int64_t> shape = shape_of(view->getOperand(0));
  if (isa<stablehlo::ReshapeOp>(view)) {
    return reshape_index(space, index, shape_of(view->getResult(0)), shape);
  }
  const auto scaled = [&](size_t d, int64_t factor) {
    return space.scale(index[d], shape_of(view->getResult(0))[d], factor);
  };
  Index result(shape.size());
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    result[d] =
        llvm::TypeSwitch<mlir::Operation*, IndexExpr>(view)
            .Case([&](stablehlo::TransposeOp op) {
              return index[llvm::find(op.getPermutation(), d) - op.getPermutation().begin()];
            })
            .Case([&](stablehlo::BroadcastInDimOp op) {
              return index[op.getBroadcastDimensions()[d]];
            })
            .Case([&](stablehlo::SliceOp op) {
              return scaled(d, op.getStrides()[d]) + op.getStartIndices()[d];
            })
            .Case([&](stablehlo::ReverseOp op) {
              return llvm::is_contained(op.getDimensions(), d) ? shape[d] - 1 - index[d] : index[d];
            })
            .Case([&](ir::WindowsOp op) {
              return scaled(d, op.getWindowStrides()[d]) +
                     scaled(shape.size() + d, op.getWindowDilations()[d]);
            })
            .Default(index[d]);
  }
  return result;
}

}  // namespace weft
