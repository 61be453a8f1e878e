#include "weft/runtime/calls/fft/fft.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "weft/runtime/base/cpu_features.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/fft/plan.h"

namespace weft {
namespace {

using fft::Kind;
using Planner = decltype(&fft::weft_plan_fft);
using Plans = std::vector<std::shared_ptr<const fft::Plan>>;

// About ten microseconds' work.
constexpr int64_t kMinSharedElements = 1 << 13;

absl::StatusOr<Planner> load_planner() {
  const ForkGuard guard;
  static const absl::StatusOr<Planner> planner = []() -> absl::StatusOr<Planner> {
    const char* name = has_feature("avx512vl")                     ? "libweft_fft_avx512.so"
                       : has_feature("avx2") && has_feature("fma") ? "libweft_fft_avx2.so"
                                                                   : "libweft_fft_sse2.so";
    void* library = dlopen(name, RTLD_NOW);
    if (library == nullptr)
      return absl::NotFoundError(absl::StrCat("cannot load the FFT: ", dlerror()));
    return reinterpret_cast<Planner>(dlsym(library, "weft_plan_fft"));
  }();
  return planner;
}

fft::Axis axis_of(Kind kind, const ArrayType& type, size_t dim) {
  const auto product = [](auto begin, auto end) {
    return std::reduce(begin, end, int64_t{1}, std::multiplies());
  };
  const auto here = type.shape.begin() + dim;
  return {kind, real_dtype(type.dtype) == f64, product(type.shape.begin(), here), *here,
          product(here + 1, type.shape.end())};
}

bool is_spectrum_of(const ArrayType& spectrum, ArrayType signal) {
  if (!is_complex(signal.dtype)) signal.shape.back() = signal.shape.back() / 2 + 1;
  return is_complex(spectrum.dtype) && spectrum.shape == signal.shape &&
         real_dtype(spectrum.dtype) == real_dtype(signal.dtype);
}

// One after another. All but the last write to `between`.
absl::Status run_plans(const Plans& plans, ThreadPool* pool, const void* from, void* between,
                       void* to) {
  std::atomic<bool> has_failed = false;
  for (const auto& plan : plans) {
    void* next = &plan == &plans.back() ? to : between;
    share(pool, plan->groups(), [&](int64_t begin, int64_t end) {
      try {
        plan->run(from, next, begin, end);
      } catch (const std::bad_alloc&) {
        has_failed = true;
      }
    });
    from = next;
  }
  return has_failed ? absl::ResourceExhaustedError("out of memory in an FFT") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Handler> bind_fft(const Step& step, const Step::Call& call, Device*) {
  WEFT_ASSIGN_OR_RETURN(const int64_t rank, call.attribute<int64_t>("rank"));
  WEFT_ASSIGN_OR_RETURN(const int64_t is_inverse, call.attribute<int64_t>("inverse"));
  const auto malformed = [&] { return invalid("the call of ", call.name, " is malformed"); };
  if (step.read_slots != 1 || step.written_slots != 1) return malformed();
  const ArrayType &signal = call.types[is_inverse != 0], &spectrum = call.types[is_inverse == 0];
  if (rank < 1 || rank > signal.shape.size() || signal.element_count() == 0 ||
      !is_spectrum_of(spectrum, signal)) {
    return malformed();
  }

  // The last dimension goes first, or on the way back last, since it alone may be real.
  const bool is_real = !is_complex(signal.dtype);
  const Kind kind = is_inverse ? Kind::inverse : Kind::forward;
  const size_t last = signal.shape.size() - 1;
  std::vector<fft::Axis> axes = {
      axis_of(is_real ? (is_inverse ? Kind::to_real : Kind::from_real) : kind, signal, last)};
  for (int64_t i = 1; i < rank; ++i) axes.push_back(axis_of(kind, spectrum, last - i));
  if (is_inverse) std::ranges::reverse(axes);

  WEFT_ASSIGN_OR_RETURN(const Planner planner, load_planner());
  Plans plans;
  try {
    for (const fft::Axis& axis : axes) plans.emplace_back(planner(axis));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory in planning an FFT");
  }
  const int64_t spare_bytes = is_real && is_inverse && rank > 1 ? spectrum.byte_size() : 0;
  const bool is_shared = signal.element_count() >= kMinSharedElements;
  return Handler{[=](const Handler::Frame& frame) -> absl::Status {
    HostBlock spare;
    if (spare_bytes > 0) {
      WEFT_ASSIGN_OR_RETURN(spare, allocate_block(spare_bytes));
    }
    return run_plans(plans, is_shared ? frame.pool : nullptr, frame.buffers[0],
                     spare ? spare.get() : frame.buffers[1], frame.buffers[1]);
  }};
}

}  // namespace weft
