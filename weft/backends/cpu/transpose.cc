#include "weft/backends/cpu/transpose.h"

#include "weft/backends/cpu/kernel_plan.h"
#include "weft/passes/target.h"

namespace weft {
namespace {

using llvm::divideCeil;
using mlir::Operation;
using mlir::Value;
using stablehlo::TransposeOp;

// A block reads and writes runs of some cache lines, and half fills the first-level cache.
constexpr int64_t kBlockBytes = 16 << 10, kBlockSide = 64;
// Fewer elements than these are gathered in the time that a block takes to set up.
constexpr int64_t kMinElements = 64;

// Collects the transposes that `op` reads element for element, and gives whether it reads any other
// view.
bool find_transposes(Operation* op, llvm::SetVector<Operation*>& found) {
  if (isa<TransposeOp>(op)) {
    found.insert(op);
    return false;
  }
  if (!is_elementwise(op) && !isa<stablehlo::ReshapeOp, stablehlo::ConstantOp>(op))
    return op->getNumOperands() == 0 || element_count(op->getOperand(0)) > 1;
  bool has_views = false;
  for_each_input(op, [&](Value input, Access) {
    if (is_inlined_in_fusion(input)) has_views |= find_transposes(input.getDefiningOp(), found);
  });
  return has_views;
}

// Grows both groups from the inside, the smaller first, until they are long or meet.
void group_dims(TransposeOp op, bool merges_columns, Transposition& t) {
  ir::Dims in_result = ir::dim_range(0, t.shape.size());
  ir::Dims in_source = ir::invert_permutation(op.getPermutation());
  for (ir::Dims* dims : {&in_result, &in_source})
    llvm::erase_if(*dims, [&](int64_t d) { return t.shape[d] == 1; });
  const auto grow = [&](ir::Dims& next, ir::Dims& group, int64_t& size, const ir::Dims& other) {
    if (next.empty() || size >= kBlockSide || llvm::is_contained(other, next.back())) return false;
    group.insert(group.begin(), next.pop_back_val());
    size *= t.shape[group[0]];
    return true;
  };
  const auto grow_rows = [&] { return grow(in_source, t.row_dims, t.rows, t.column_dims); };
  const auto grow_columns = [&] {
    return (merges_columns || t.columns == 1) &&
           grow(in_result, t.column_dims, t.columns, t.row_dims);
  };
  while (t.columns <= t.rows ? grow_columns() || grow_rows() : grow_rows() || grow_columns()) {
  }
}

// The fewest equal parts of at most `most`, in whole squares.
int64_t block_size(int64_t size, int64_t most, int64_t side) {
  return std::min<int64_t>(size, llvm::alignTo(divideCeil(size, divideCeil(size, most)), side));
}

}  // namespace

Values transpose_square(CodeBuilder& b, Values rows) {
  // Within 16-byte parts, then between them: the shuffles that vector units have.
  const int64_t size = rows.size();
  const auto exchange = [&](int64_t distance, auto source_of) {
    for (int64_t i = 0; i < size; ++i) {
      if (i & distance) continue;
      const Value x = rows[i], y = rows[i + distance];
      for (int64_t high : {0, 1}) {
        rows[i + high * distance] =
            b.shuffle(x, y, llvm::map_to_vector(llvm::seq(size), [&](int64_t lane) {
                        return source_of(lane, high);
                      }));
      }
    }
  };
  for (int64_t distance : {2, 1}) {
    exchange(distance, [&](int64_t lane, int64_t high) {
      return (lane & 1) * size + (lane & ~3) + 2 * high + (lane & 3) / 2;
    });
  }
  for (int64_t distance = 4; distance < size; distance *= 2) {
    exchange(distance, [&](int64_t lane, int64_t high) {
      return (lane & distance ? size : 0) + (lane & ~distance) + high * distance;
    });
  }
  return rows;
}

std::optional<Transposition> Transposition::of(const Stage& stage, const Processor& processor) {
  if (stage.kind != StageKind::loop || stage.extent < kMinElements) return std::nullopt;
  llvm::SetVector<Operation*> found;
  bool has_views = false;
  for (Operation* root : stage.roots) {
    if (isa<stablehlo::ReduceOp>(root)) return std::nullopt;
    has_views |= find_transposes(root, found);
  }
  for (Operation* first : found) {
    Transposition t{.shape = ir::Dims(shape_of(first->getResult(0)))};
    // Across dimensions, another view would be gathered.
    group_dims(cast<TransposeOp>(first), !has_views, t);
    int64_t bytes = 0, lanes = processor.lanes();
    for (Operation* other : found) {
      auto op = cast<TransposeOp>(other);
      if (op.getPermutation() != cast<TransposeOp>(first).getPermutation() ||
          shape_of(op) != ir::DimsRef(t.shape) || ir::dtype_of(op) == boolean) {
        continue;
      }
      t.ops.push_back(op);
      bytes += size_of(ir::dtype_of(op));
      lanes = std::min(lanes, processor.lanes(ir::dtype_of(op)));
    }
    t.side = std::bit_floor<uint64_t>(std::min({std::max(lanes, kMinSquare), t.rows, t.columns}));
    if (t.ops.empty() || t.side < kMinSquare) continue;
    // Along wide rows, the next block goes on where this one ends. Few such streams write faster.
    const bool is_wide = t.column_dims.size() == 1 && t.columns >= 4 * kBlockSide && bytes == 4;
    const int64_t elements = std::max(kBlockBytes / (is_wide ? 4 : 1) / bytes, t.side * t.side);
    const int64_t most_rows = std::max(elements / std::min(t.columns, kBlockSide), t.side);
    t.block_rows = block_size(t.rows, std::min(most_rows, 2 * kBlockSide), t.side);
    t.block_columns = block_size(t.columns, std::max(elements / t.block_rows, t.side), t.side);
    t.width = processor.width(vectors_in_flight(stage));
    return t;
  }
  return std::nullopt;
}

int64_t Transposition::blocks() const {
  return product(shape) / (rows * columns) * divideCeil(rows, block_rows) *
         divideCeil(columns, block_columns);
}

void Transposition::emit_block(const StageContext& k, const Stage& stage,
                               const IndexExpr& block) const {
  CodeBuilder& b = k.b;
  IndexSpace& space = k.nest.space();
  const ir::Dims other_dims = ir::other_dims(shape.size(), row_dims, column_dims);
  const int64_t down = divideCeil(rows, block_rows), across = divideCeil(columns, block_columns);
  const Index place = space.delinearize(block, ir::Dims{blocks() / (down * across), down, across});
  const auto index_in = [&](const IndexExpr& other, const IndexExpr& row, const IndexExpr& column) {
    Index index(shape.size());
    const auto spread = [&](const ir::Dims& dims, const IndexExpr& position) {
      for (auto [d, i] : llvm::zip(dims, space.delinearize(position, ir::pick(shape, dims))))
        index[d] = i;
    };
    spread(other_dims, other);
    spread(row_dims, row);
    spread(column_dims, column);
    return index;
  };
  // The last block along each side overlaps the one before, and so does a block's last square.
  const Value first_row = k.nest.value_of(place[1] * block_rows),
              top = b.min(first_row, rows - block_rows);
  const Value left = b.min(k.nest.value_of(place[2] * block_columns), columns - block_columns);
  const auto type_of = [&](TransposeOp op) {
    return k.elements.ops().register_type(ir::dtype_of(op));
  };
  const Values stacks = llvm::map_to_vector(ops, [&](TransposeOp op) {
    return b.allocate_on_stack(block_rows * block_columns * size_of(ir::dtype_of(op)));
  });
  const auto slot = [&](size_t i, Value row, Value column) {
    return b.advance(stacks[i], type_of(ops[i]), b.add(b.mul(row, block_columns), column));
  };

  // The processor foresees neither a block's short runs nor the next block. So each square asks for
  // its place in the result, and for the source of the same square in the next block.
  const bool is_large = byte_size(ops[0]->getResult(0)) > kCoreCacheBytes;
  const Index next = space.delinearize(space.clamp(block + 1, blocks()),
                                       ir::Dims{blocks() / (down * across), down, across});
  const auto prefetch_square = [&](TransposeOp op, Value y, Value x) {
    const auto corner = [&](const Index& at, int64_t dim, int64_t length, int64_t size,
                            Value offset) {
      return k.nest.variable(b.add(b.min(k.nest.value_of(at[dim] * length), size - length), offset),
                             {0, size - side});
    };
    const IndexExpr row = corner(place, 1, block_rows, rows, y),
                    column = corner(place, 2, block_columns, columns, x);
    const IndexExpr next_row = corner(next, 1, block_rows, rows, y),
                    next_column = corner(next, 2, block_columns, columns, x);
    const Value result = stage.roots.back()->getResult(0), source = strip_reshapes(op.getOperand());
    for (int64_t i = 0; i < side; ++i) {
      if (k.elements.is_placed(result))
        b.prefetch(k.elements.pointer_to(
            result, space.linearize(index_in(place[0], row + i, column), shape)));
      if (!k.elements.is_placed(source)) continue;
      const Index index = operand_index(space, op, index_in(next[0], next_row, next_column + i));
      b.prefetch(k.elements.pointer_to(source, space.linearize(index, shape_of(op.getOperand()))));
    }
  };

  k.nest.each(0, divideCeil(block_columns, side), [&](Value j) {
    const Value x = b.min(b.mul(j, side), block_columns - side);
    const IndexExpr column = k.nest.variable(b.add(left, x), {0, columns - side});
    k.nest.each(0, divideCeil(block_rows, side), [&](Value i) {
      const Value y = b.min(b.mul(i, side), block_rows - side);
      const IndexExpr run = k.nest.variable(b.add(top, y), {0, rows - side}) + k.nest.lanes(side);
      for (size_t n = 0; n < ops.size(); ++n) {
        if (is_large) prefetch_square(ops[n], y, x);
        Values square;
        for (int64_t c = 0; c < side; ++c)
          square.push_back(
              b.splat(k.elements.compute(ops[n], index_in(place[0], run, column + c)), side));
        for (auto [r, vector] : llvm::enumerate(transpose_square(b, square)))
          b.store(vector, slot(n, b.add(y, r), x));
      }
    });
  });

  // Each element is produced once, since a result may take the place of an operand.
  const auto produce = [&](const IndexExpr& first_column, int64_t count) {
    k.nest.each(first_row, b.add(top, block_rows), [&](Value row) {
      const IndexExpr start =
          space.linearize(index_in(place[0], k.nest.variable(row, {0, rows - 1}), 0), shape);
      k.nest.for_each_vector(count, width, [&](const IndexExpr& j) {
        const IndexExpr position = start + first_column + j;
        const Value x = k.nest.value_of(k.nest.split_uniform(j).first + (block_columns - count));
        for (auto [n, op] : llvm::enumerate(ops)) {
          k.elements.remember(op->getResult(0), position,
                              b.load(slot(n, b.sub(row, top), x), type_of(op), k.nest.width_of(j)));
        }
        emit_position(k, stage, position);
      });
    });
  };
  const int64_t whole = columns / block_columns, rest = columns % block_columns;
  k.nest.when(k.nest.test_within(place[2], 0, whole - 1), [&] {
    produce(k.nest.variable(k.nest.value_of(place[2]), {0, whole - 1}) * block_columns,
            block_columns);
  });
  if (rest > 0)
    k.nest.when(k.nest.test_within(place[2], whole, whole),
                [&] { produce(whole * block_columns, rest); });
}

}  // namespace weft
