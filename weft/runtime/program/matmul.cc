#include "weft/runtime/program/matmul.h"

#include "weft/runtime/base/status.h"

namespace weft {
namespace {

template <typename Self, typename Visit>
void for_each_field(Self& matmul, Visit visit) {
  visit("batch", matmul.batch);
  visit("m", matmul.m);
  visit("n", matmul.n);
  visit("k", matmul.k);
  for (const std::string side : {"lhs.", "rhs."}) {
    auto& operand = side == "lhs." ? matmul.lhs : matmul.rhs;
    visit(side + "offset", operand.offset);
    visit(side + "batch_stride", operand.batch_stride);
    visit(side + "stride", operand.stride);
    visit(side + "transposed", operand.transposed);
  }
  visit("operand_dtype", matmul.operand_dtype);
  visit("result_dtype", matmul.result_dtype);
  visit("precision", matmul.precision);
  visit("has_residual", matmul.has_residual);
  visit("has_bias", matmul.has_bias);
}

}  // namespace

absl::StatusOr<Matmul> Matmul::of(const Step::Call& call) {
  Matmul matmul;
  absl::Status status;
  for_each_field(matmul, [&]<typename T>(const std::string& name, T& field) {
    const absl::StatusOr<int64_t> value = call.attribute<int64_t>(name);
    status.Update(value.status());
    field = static_cast<T>(value.value_or(0));
  });
  WEFT_RETURN_IF_ERROR(status);
  return matmul;
}

Step::Call Matmul::to_call() const {
  Step::Call call{.name = kCallName};
  for_each_field(*this, [&](const std::string& name, auto field) {
    call.attributes[name] = static_cast<int64_t>(field);
  });
  return call;
}

}  // namespace weft
