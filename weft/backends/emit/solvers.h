#pragma once

#include "weft/backends/emit/stage_emitter.h"

namespace weft {

// cholesky, weft.lu or triangular_solve, of the matrix that `matrix` numbers in the batch. If that
// varies across lanes, each lane has a matrix of its own. A solve takes `columns` of its right
// side, which may have the lanes instead.
void emit_solver(const StageContext& k, mlir::Operation* op, const IndexExpr& matrix,
                 const IndexExpr& columns);

// The columns that a solve can take apart. A factorisation has one.
int64_t solver_columns(mlir::Operation* op);

}  // namespace weft
