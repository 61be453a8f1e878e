// Attention's work on a few vectors of queries. Each lane has a query, so a softmax needs no sums
// across lanes, and keys and values are read an element at a time. A *sheet* is a
// buffer with one such row of lanes for each key, or for each feature.

#pragma once

#include "weft/backends/cpu/kernel_emitter.h"
#include "weft/passes/analysis/attention.h"

namespace weft {

class QueryBlock {
 public:
  using Value = mlir::Value;
  using ValueRange = mlir::ValueRange;

  struct Keys {
    Value begin, end;
  };

  // `pitch` is the distance between a sheet's rows.
  QueryBlock(const KernelContext& k, const AttentionBody& body, IndexExpr matrix, IndexExpr first,
             int64_t width, int64_t pitch);

  Value constant(double x) const { return b_.splat(b_.constant(type_, x), width_); }
  Value row(Value sheet, Arg i) const {
    return b_.advance(sheet, type_, b_.mul(b_.index(i), pitch_));
  }
  Value load(Value sheet, Arg i) const { return b_.load(row(sheet, i), type_, width_); }
  void store(Value x, Value sheet, Arg i) const { b_.store(b_.splat(x, width_), row(sheet, i)); }
  void clear(Value sheet, int64_t rows) const;

  Values for_keys(Keys keys, ValueRange inits,
                  llvm::function_ref<Values(const IndexExpr& key, ValueRange)> body) const;
  // In runs of at most `length`.
  Values for_runs(Keys keys, int64_t length, ValueRange inits,
                  llvm::function_ref<Values(Keys, ValueRange)> body) const;

  // Evaluates a value of the body at a key, given some of those that it is computed from.
  Value evaluate(Value value, const IndexExpr& key,
                 llvm::ArrayRef<std::pair<Value, Value>> given) const;
  // From the first key to the last at which some query's score is not masked.
  Keys live_keys() const;

  // Between a sheet of features and this block's rows of a tensor [batch, queries, features].
  void pack(Value tensor, Value sheet) const;
  void unpack(Value sheet, Value result, Value scale) const;
  // The same rows as they are.
  void copy_rows(Value tensor, Value to) const;

  // sheet[key] = the sum over features of matrix[key][feature] * features[feature]. It may also
  // write up to kMaxTileRows rows before the first.
  void multiply_features(Keys keys, Value matrix, Value features, int64_t count, Value sheet) const;
  // features[feature] = features[feature] * scale + the sum over keys of matrix[key][feature] *
  // sheet[key]. The scale may be null.
  void add_over_keys(Keys keys, Value matrix, Value sheet, Value features, int64_t count,
                     Value scale) const;
  // result[key] += the sum over queries of sheet[key][query] * rows[query].
  void add_over_queries(Keys keys, Value sheet, Value rows, Value result) const;

 private:
  int64_t tile_rows(int64_t width) const;
  // Covers [0, rows) x [0, columns) with squares: reads vectors along rows, and writes their
  // transposes.
  void transpose(
      int64_t rows, int64_t columns,
      llvm::function_ref<Value(const IndexExpr& row, const IndexExpr& columns)> read,
      llvm::function_ref<void(const IndexExpr& column, const IndexExpr& rows, Value)> write) const;
  Value element(Value matrix, const IndexExpr& position) const {
    return b_.load(b_.advance(matrix, type_, k_.nest.value_of(position)), type_);
  }
  Value address(Value sheet, const IndexExpr& i, const IndexExpr& lanes) const;

  const KernelContext& k_;
  CodeBuilder& b_;
  const AttentionBody& body_;
  const IndexExpr matrix_, first_, queries_;
  const int64_t width_, pitch_, lanes_;
  const mlir::Type type_;
};

}  // namespace weft
