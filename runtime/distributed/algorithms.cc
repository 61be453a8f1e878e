#include "weft/runtime/distributed/algorithms.h"

#include <algorithm>
#include <cstring>

#include "weft/runtime/element_type.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

using Bytes = std::span<std::byte>;
using Kind = Collective::Kind;
using Reduction = Collective::Reduction;
using Sources = absl::FunctionRef<const std::byte*(int rank)>;

// Up to here, one exchange of everything takes less time than two of a share each.
constexpr int64_t kMaxDirectBytes = 16 << 10;

Bytes whole(void* data, int64_t bytes) { return {static_cast<std::byte*>(data), size_t(bytes)}; }

Bytes share(void* data, DType dtype, int64_t count, int rank, int ranks) {
  const int64_t begin = count * rank / ranks, end = count * (rank + 1) / ranks;
  return whole(data, end * size_of(dtype)).subspan(begin * size_of(dtype));
}

void copy(Bytes from, Bytes to) {
  if (from.data() != to.data()) std::ranges::copy(from, to.begin());
}

// Block by block, because `result` may be one of the sources.
template <typename T, typename Combine>
void fold(Sources sources, int ranks, Bytes result, Combine combine) {
  constexpr size_t kBlock = 4096 / sizeof(T);
  const size_t count = result.size() / sizeof(T);
  T block[kBlock];
  for (size_t first = 0; first < count; first += kBlock) {
    const size_t size = std::min(kBlock, count - first);
    const T* so_far = reinterpret_cast<const T*>(sources(0)) + first;
    for (int rank = 1; rank < ranks; ++rank, so_far = block) {
      const T* next = reinterpret_cast<const T*>(sources(rank)) + first;
      if (rank == 1) {
        for (size_t i = 0; i < size; ++i) block[i] = combine(so_far[i], next[i]);
      } else {
        for (size_t i = 0; i < size; ++i) block[i] = combine(block[i], next[i]);
      }
    }
    std::memmove(result.data() + first * sizeof(T), so_far, size * sizeof(T));
  }
}

void fold(Reduction reduction, DType dtype, Sources sources, int ranks, Bytes result) {
  with_element_type(dtype == boolean ? u8 : dtype, [&]<typename T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      fold<T>(sources, ranks, result, std::plus());
    } else if constexpr (std::is_integral_v<T> && sizeof(T) != 2 && !std::is_same_v<T, bool>) {
      if (reduction == Reduction::sum) {
        fold<std::make_unsigned_t<T>>(sources, ranks, result, std::plus());
      } else {
        fold<T>(sources, ranks, result, [is_min = reduction == Reduction::min](T x, T y) {
          return (x < y) == is_min ? x : y;
        });
      }
    }
  });
}

}  // namespace

Greeting CollectiveCall::greeting() const {
  Greeting greeting{.fingerprint = collective.fingerprint, .kind = collective.kind};
  for (const ArrayType& type : types) greeting.bytes += type.byte_size();
  return greeting;
}

bool can_reduce(Reduction reduction, DType dtype) {
  return size_of(dtype) != 2 && (reduction == Reduction::sum ? dtype != boolean : !is_float(dtype));
}

bool communicates(std::span<const Step> steps) {
  return std::ranges::any_of(steps, [](const Step& step) {
    return step.kind == Step::Kind::collective || step.kind == Step::Kind::await ||
           std::ranges::any_of(step.bodies, communicates);
  });
}

bool is_well_formed(const Step& step, const Program& program) {
  const Collective& collective = step.collective;
  const auto bytes_in = [&](int slot) {
    return program.buffers[program.slots[step.first_slot + slot]].bytes;
  };
  if (step.kind == Step::Kind::await) return collective.in_flight >= 0;
  if (collective.kind == Kind::device_index) {
    return step.read_slots == 0 && step.written_slots == 1 && bytes_in(0) == sizeof(uint32_t);
  }
  if (collective.kind > Kind::device_index || collective.reduction > Reduction::max ||
      collective.root < 0 || collective.root >= collective.devices ||
      step.read_slots != step.written_slots || step.read_slots != std::ssize(step.types)) {
    return false;
  }
  const bool reduces =
      collective.kind == Kind::all_reduce || collective.kind == Kind::reduce_scatter;
  for (int i = 0; i < step.read_slots; ++i) {
    const int64_t input = step.types[i].byte_size(), result = bytes_in(step.read_slots + i);
    if (bytes_in(i) != input ||
        (reduces && !can_reduce(collective.reduction, step.types[i].dtype)) ||
        input * (collective.kind == Kind::all_gather ? collective.devices : 1) !=
            result * (collective.kind == Kind::reduce_scatter ? collective.devices : 1)) {
      return false;
    }
  }
  return true;
}

absl::Status Algorithms::run(const CollectiveCall& op) {
  const int ranks = transport_.size, self = transport_.rank;
  const auto shares_of = [&](void* const* tensors, int64_t times = 1) {
    return [&op, tensors, times, ranks](size_t i, int rank) {
      return share(tensors[i], op.types[i].dtype, times * op.types[i].element_count(), rank, ranks);
    };
  };
  const auto all_of = [&](void* const* tensors, int64_t parts = 1) {
    return [&op, tensors, parts](size_t i, int) {
      return whole(tensors[i], op.types[i].byte_size() / parts);
    };
  };
  switch (op.collective.kind) {
    case Kind::all_reduce:
      if (op.greeting().bytes * ranks <= kMaxDirectBytes) {
        return reduce(op, all_of(op.inputs), all_of(op.results));
      }
      WEFT_RETURN_IF_ERROR(reduce(op, shares_of(op.inputs), shares_of(op.results)));
      return gather(op, shares_of(op.results), /*is_first=*/false);
    case Kind::reduce_scatter:
      return reduce(op, shares_of(op.inputs), all_of(op.results, ranks));
    case Kind::all_gather:
      for (size_t i = 0; i < op.types.size(); ++i) {
        copy(all_of(op.inputs)(i, self), shares_of(op.results, ranks)(i, self));
      }
      return gather(op, shares_of(op.results, ranks), /*is_first=*/true);
    case Kind::broadcast:
      WEFT_RETURN_IF_ERROR(scatter(op, shares_of(op.inputs), shares_of(op.results)));
      return gather(op, shares_of(op.results), /*is_first=*/false);
    case Kind::device_index:
      break;
  }
  return invalid("a collective of the program is malformed");
}

absl::Status Algorithms::reduce(const CollectiveCall& op, Shares inputs, Shares results) {
  const int ranks = transport_.size, self = transport_.rank;
  offsets_.assign(1, 0);
  for (size_t i = 0; i < op.types.size(); ++i) {
    offsets_.push_back(offsets_.back() + (inputs(i, self).size() + 7) / 8 * 8);
  }
  if (const int64_t bytes = offsets_.back() * (ranks - 1);
      !staging_.data() || staging_.type().byte_size() < bytes) {
    staging_ = {};
    WEFT_ASSIGN_OR_RETURN(staging_, Array::allocate({u8, {bytes}}));
  }
  const auto version_of = [&](size_t i, int rank) {
    if (rank == self) return inputs(i, self);
    return whole(staging_.data() + (rank - (rank > self)) * offsets_.back() + offsets_[i],
                 inputs(i, self).size());
  };
  WEFT_RETURN_IF_ERROR(exchange(op, inputs, version_of, /*is_first=*/true));
  for (size_t i = 0; i < op.types.size(); ++i) {
    fold(
        op.collective.reduction, op.types[i].dtype,
        [&](int rank) -> const std::byte* { return version_of(i, rank).data(); }, ranks,
        results(i, self));
  }
  return absl::OkStatus();
}

absl::Status Algorithms::scatter(const CollectiveCall& op, Shares inputs, Shares results) {
  const int self = transport_.rank, root = op.collective.root;
  for (size_t i = 0; i < op.types.size() && self == root; ++i) {
    copy(inputs(i, self), results(i, self));
  }
  return exchange(
      op, [&](size_t i, int rank) { return self == root ? inputs(i, rank) : Bytes(); },
      [&](size_t i, int rank) { return rank == root ? results(i, self) : Bytes(); },
      /*is_first=*/true);
}

absl::Status Algorithms::gather(const CollectiveCall& op, Shares shares, bool is_first) {
  return exchange(op, [&](size_t i, int) { return shares(i, transport_.rank); }, shares, is_first);
}

absl::Status Algorithms::exchange(const CollectiveCall& op, Shares sends, Shares receives,
                                  bool is_first) {
  for (int rank = 0; rank < transport_.size; ++rank) {
    sends_[rank].clear();
    receives_[rank].clear();
    for (size_t i = 0; i < op.types.size() && rank != transport_.rank; ++i) {
      if (const Bytes piece = sends(i, rank); !piece.empty()) sends_[rank].push_back(piece);
      if (const Bytes piece = receives(i, rank); !piece.empty()) receives_[rank].push_back(piece);
    }
  }
  const Greeting greeting = op.greeting();
  return transport_.exchange(is_first ? &greeting : nullptr, sends_, receives_);
}

}  // namespace weft
