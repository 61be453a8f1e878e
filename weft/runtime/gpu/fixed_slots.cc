#include "weft/runtime/gpu/fixed_slots.h"

#include <algorithm>

#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

// A GPU copies this much in less time than the host takes to ask for it.
constexpr int64_t kMaxSlotBytes = 256 << 10;
// Each copy on the device costs the host a launch. Many small arrays are a model's parameters,
// whose addresses repeat anyway.
constexpr size_t kMaxDeviceCopies = 8;
constexpr int64_t kSlotAlignment = 256;

}  // namespace

absl::StatusOr<FixedSlots> FixedSlots::create(Gpu& gpu, const Program& program) {
  FixedSlots slots;
  slots.gpu_ = &gpu;
  const auto add = [](std::vector<Slot>& list, size_t index, const ArrayType& type) {
    const int64_t bytes = type.byte_size();
    if (bytes > 0 && bytes <= kMaxSlotBytes) list.push_back({index, bytes});
  };
  const auto& [arguments, results] = program.signature;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].overwritten) add(slots.inputs_, i, arguments[i].type);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].argument) add(slots.results_, i, results[i].type);
  }
  std::ranges::sort(slots.results_, {}, [](const Slot& s) { return std::pair(s.bytes, s.index); });
  if (slots.results_.size() > kMaxDeviceCopies) slots.results_.resize(kMaxDeviceCopies);

  const auto lay_out = [&](cuda::Address next) {
    for (std::vector<Slot>* list : {&slots.inputs_, &slots.results_}) {
      for (Slot& slot : *list) {
        slot.address = std::exchange(next, next + round_up(slot.bytes, kSlotAlignment));
      }
    }
    return next;
  };
  WEFT_ASSIGN_OR_RETURN(slots.block_, gpu.allocate_block(lay_out(0)));
  lay_out(slots.block_->address());
  return slots;
}

absl::Status FixedSlots::fill(std::span<const Array> arguments,
                              std::span<cuda::Address> argument_addresses,
                              std::span<cuda::Address> result_addresses) {
  for (const Slot& slot : results_) result_addresses[slot.index] = slot.address;
  const auto is_on_device = [&](const Slot& slot) {
    return gpu_->block_of(arguments[slot.index]) != nullptr;
  };
  const bool copies_on_device = std::ranges::count_if(inputs_, is_on_device) <= kMaxDeviceCopies;

  // Neighbours from the host travel as one copy.
  std::vector<std::byte> packed;
  std::vector<Slot*> packed_slots;
  const auto send = [&] {
    if (packed_slots.empty()) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(gpu_->staging().upload(packed_slots[0]->address, packed));
    for (Slot* slot : packed_slots) slot->content_id = arguments[slot->index].content_id();
    packed_slots.clear();
    return absl::OkStatus();
  };
  for (Slot& slot : inputs_) {
    const Array& array = arguments[slot.index];
    const uint64_t content_id = array.content_id();
    const bool is_stale = content_id == 0 || content_id != slot.content_id;
    if (is_stale && !is_on_device(slot)) {
      packed_slots.push_back(&slot);
      packed.resize(slot.address - packed_slots[0]->address);
      packed.insert(packed.end(), array.data(), array.data() + slot.bytes);
    } else {
      WEFT_RETURN_IF_ERROR(send());
      if (is_stale && !copies_on_device) continue;
      if (is_stale) WEFT_RETURN_IF_ERROR(gpu_->write(slot.address, array));
      slot.content_id = content_id;
    }
    argument_addresses[slot.index] = slot.address;
  }
  return send();
}

}  // namespace weft::gpu
