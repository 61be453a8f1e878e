#include "weft/runtime/calls/lapack/batch.h"

#include <atomic>

#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/lapack/library.h"

namespace weft::lapack {
namespace {

// A batch with fewer elements than this takes some microseconds.
constexpr int64_t kMinSharedElements = 1 << 10;

}  // namespace

int Batch::from_the_end(size_t slot, size_t place) const {
  if (slot >= call_.types.size() || place > call_.types[slot].shape.size()) return 0;
  const Shape& shape = call_.types[slot].shape;
  const int64_t size = shape[shape.size() - place];
  return size <= INT32_MAX ? size : 0;
}

char Batch::letter(const std::string& key, std::string_view choices) {
  const auto value = static_cast<char>(number(key, 'A', 'Z'));
  require(choices.find(value) != choices.npos);
  return value;
}

int64_t Batch::number(const std::string& key, int64_t least, int64_t most) {
  const int64_t value = call_.attribute<int64_t>(key).value_or(least - 1);
  require(value >= least && value <= most);
  return value;
}

absl::StatusOr<Handler> Batch::bind(const std::vector<ArrayType>& operands,
                                    const std::vector<ArrayType>& results, Solve solve) const {
  const auto malformed = [&] {
    return invalid("the call of ", call_.name, " has types or attributes that do not suit it");
  };
  if (!is_valid_ || step_.read_slots != operands.size() || step_.written_slots != results.size() ||
      call_.types[0].shape.size() < operands[0].shape.size()) {
    return malformed();
  }
  const ArrayType batch{
      u8, {call_.types[0].shape.begin(), call_.types[0].shape.end() - operands[0].shape.size()}};
  std::vector<int64_t> bytes;
  for (size_t slot = 0; slot < call_.types.size(); ++slot) {
    ArrayType type = slot < operands.size() ? operands[slot] : results[slot - operands.size()];
    const int64_t own_bytes = validate_shape(type.shape).ok() ? type.byte_size() : -1;
    type.shape.insert(type.shape.begin(), batch.shape.begin(), batch.shape.end());
    if (own_bytes < 0 || type != call_.types[slot]) return malformed();
    bytes.push_back(own_bytes);
  }
  WEFT_RETURN_IF_ERROR(load());

  const int64_t count = batch.element_count();
  const bool has_info = results.back() == ArrayType{i32, {}};
  const bool shares_batch = count > 1 && call_.types[0].element_count() >= kMinSharedElements;
  return Handler{[=, solve = std::move(solve)](const Handler::Frame& frame) {
    std::atomic<bool> lacks_memory = false;
    share(shares_batch ? frame.pool : nullptr, count, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Problem problem(frame, bytes, i, shares_batch ? nullptr : frame.pool);
        const int info = solve(problem);
        if (info == LAPACK_WORK_MEMORY_ERROR) lacks_memory = true;
        if (has_info) *problem.get<int>(bytes.size() - 1) = info;
      }
    });
    return lacks_memory ? absl::ResourceExhaustedError("out of memory in LAPACK")
                        : absl::OkStatus();
  }};
}

}  // namespace weft::lapack
