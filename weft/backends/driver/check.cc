#include "weft/backends/driver/check.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/str_format.h"

#include "weft/backends/driver/compiler.h"
#include "weft/backends/reference/elements.h"
#include "weft/backends/reference/reference.h"
#include "weft/ir/import/parse.h"
#include "weft/ir/location.h"
#include "weft/ir/shapes.h"
#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using reference::load_bits;
using reference::load_complex;
using reference::load_real;
using Arrays = std::vector<Array>;

// A complex array as real numbers, with its parts along one more dimension.
Array parts_of(const Array& array) {
  if (!is_complex(array.dtype())) return array;
  return Array::borrow({real_dtype(array.dtype()), {array.type().element_count(), 2}},
                       array.data());
}

// Either part of a complex number may be off by a share of the whole.
bool matches_complex(std::complex<double> x, std::complex<double> y, Tolerance tolerance) {
  if (!std::isfinite(std::abs(x)) || !std::isfinite(std::abs(y)))
    return !std::isfinite(std::abs(x)) && !std::isfinite(std::abs(y));
  return std::abs(x - y) <= tolerance.absolute + tolerance.relative * std::abs(y);
}

bool matches(const Array& actual, const Array& wanted, int64_t i, Tolerance tolerance) {
  if (is_complex(actual.dtype()))
    return matches_complex(load_complex(actual, i), load_complex(wanted, i), tolerance);
  if (load_bits(actual, i) == load_bits(wanted, i)) return true;
  if (!is_float(actual.dtype())) return false;
  const double x = load_real(actual, i), y = load_real(wanted, i);
  if (!std::isfinite(x) || !std::isfinite(y)) return std::isnan(x) && std::isnan(y);
  const bool is_exact = tolerance.absolute == 0 && tolerance.relative == 0;
  return !is_exact && std::abs(x - y) <= tolerance.absolute + tolerance.relative * std::abs(y);
}

std::string element_text(const Array& array, int64_t i) {
  if (is_complex(array.dtype()))
    return absl::StrCat("(", element_text(parts_of(array), 2 * i), ", ",
                        element_text(parts_of(array), 2 * i + 1), ")");
  if (is_signed_integer(array.dtype())) return absl::StrCat(int64_t(load_bits(array, i)));
  if (!is_float(array.dtype())) return absl::StrCat(load_bits(array, i));
  return absl::StrFormat("%.*g", array.dtype() == f64 ? 17 : 9, load_real(array, i));
}

// The copies share the elements, so that nothing is overwritten.
absl::StatusOr<Arrays> call(const Executable& executable, std::span<const Array> arguments) {
  Arrays shared(arguments.begin(), arguments.end());
  WEFT_ASSIGN_OR_RETURN(Arrays results, executable.call(shared));
  for (const Array& result : results) WEFT_RETURN_IF_ERROR(result.fetch());
  return results;
}

// Of |x - y| over a sample of the places where that is finite. Null stands for zeros.
double median_distance(const Array& x, const Array* y) {
  constexpr int64_t kSample = 4096;
  const int64_t count = x.type().element_count();
  std::vector<double> distances;
  for (int64_t i = 0; i < count; i += (count / kSample) | 1) {
    const double distance = std::abs(load_complex(x, i) - (y ? load_complex(*y, i) : 0));
    if (std::isfinite(distance) && (distance > 0 || y)) distances.push_back(distance);
  }
  if (distances.empty()) return 0;
  std::ranges::nth_element(distances, distances.begin() + distances.size() / 2);
  return distances[distances.size() / 2];
}

// Each finite, nonzero float moves up to three ULPs away from zero.
absl::StatusOr<Arrays> nudged(std::span<const Array> arguments) {
  std::minstd_rand random;
  Arrays copies;
  for (const Array& argument : arguments) {
    WEFT_ASSIGN_OR_RETURN(const Array copy, Array::copy_of(argument.type(), argument.data()));
    const Array parts = parts_of(copy);
    const int64_t count =
        is_float(parts.dtype()) && !is_tiny(parts.dtype()) ? parts.type().element_count() : 0;
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isnormal(load_real(parts, i))) continue;
      reference::store_bits(parts, i, load_bits(parts, i) + random() % 4);
    }
    copies.push_back(copy);
  }
  return copies;
}

// What the reference gives for one call, and how closely others should match it.
class Expectation {
 public:
  static absl::StatusOr<Expectation> create(mlir::ModuleOp module, std::span<const Array> arguments,
                                            int devices = 1) {
    Expectation expectation;
    const ir::OwningModule copy = module.clone();
    WEFT_ASSIGN_OR_RETURN(expectation.reference_,
                          compile(*copy, {.runtime = "reference", .devices = devices}));
    WEFT_ASSIGN_OR_RETURN(expectation.results_, call(*expectation.reference_, arguments));
    expectation.arguments_ = arguments;
    return expectation;
  }

  // Empty if they match.
  absl::StatusOr<std::string> compare(std::span<const Array> actual) {
    for (size_t i = 0; i < actual.size(); ++i) {
      if (!difference(actual[i], results_[i], tolerance(i))) continue;
      // A sum that cancels is all rounding error. How much of that to expect is measured once
      // needed.
      if (nudged_results_.empty()) {
        WEFT_ASSIGN_OR_RETURN(const Arrays arguments, nudged(arguments_));
        WEFT_ASSIGN_OR_RETURN(nudged_results_, call(*reference_, arguments));
      }
      if (const auto found = difference(actual[i], results_[i], tolerance(i))) {
        return absl::StrCat("result", i, " ", *found);
      }
    }
    return "";
  }

 private:
  Tolerance tolerance(size_t i) const {
    const DType dtype = real_dtype(results_[i].dtype());
    if (!is_float(dtype)) return {};
    const double relative = dtype == f64 ? 1e-10
                            : dtype == f32
                                ? 1e-4
                                : 4 * std::ldexp(1, -describe_dtype(dtype).format.mantissa_bits);
    const double noise =
        nudged_results_.empty() ? 0 : median_distance(results_[i], &nudged_results_[i]);
    return {relative * median_distance(results_[i], nullptr) + 32 * noise + 0x1p-126, relative};
  }

  std::shared_ptr<Executable> reference_;
  std::span<const Array> arguments_;
  Arrays results_, nudged_results_;
};

ir::OwningModule alone(ir::FusionOp kernel) {
  mlir::ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getContext());
  ir::OwningModule module = mlir::ModuleOp::create(b.getLoc());
  b.setInsertionPointToStart(module->getBody());
  auto main = mlir::func::FuncOp::create(
      b, "main", b.getFunctionType(kernel.getOperandTypes(), kernel.getResultTypes()));
  b.setInsertionPointToStart(main.addEntryBlock());
  mlir::Operation* copy = b.clone(*kernel);
  copy->setOperands(main.getArguments());
  mlir::func::ReturnOp::create(b, copy->getResults());
  return module;
}

// Compiles one kernel by itself, and tries it on the operands that the reference gave it.
class KernelTrial {
 public:
  KernelTrial(ir::FusionOp kernel, int number, const Options& options)
      : module_(alone(kernel)), kernel_(kernel), number_(number), options_(options) {}

  absl::Status run(std::span<const Array> operands, std::span<const Array> results) {
    if (!executable_) {
      const ir::OwningModule copy = module_->clone();
      WEFT_ASSIGN_OR_RETURN(executable_, compile(*copy, options_));
    }
    WEFT_ASSIGN_OR_RETURN(const Arrays actual, call(*executable_, operands));
    const auto is_equal = [](const Array& x, const Array& y) { return !difference(x, y); };
    if (std::ranges::equal(actual, results, is_equal)) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(Expectation expected, Expectation::create(*module_, operands));
    WEFT_ASSIGN_OR_RETURN(const std::string found, expected.compare(actual));
    if (found.empty()) return absl::OkStatus();
    const ir::Origin origin = ir::origin_of(kernel_.getLoc());
    return invalid("The first kernel that differs is fusion ", number_,
                   origin.scope.empty() ? "" : " in ", origin.scope,
                   origin.file.empty() ? "" : " from ", origin.source(), ". Its ", found, ".\n",
                   ir::to_text(*module_));
  }

 private:
  ir::OwningModule module_;
  ir::FusionOp kernel_;
  int number_;
  Options options_;
  std::shared_ptr<Executable> executable_;
};

// `lowered` is what a back end has left of the module: its fusions are the kernels.
absl::StatusOr<std::string> find_cause(mlir::ModuleOp lowered, std::span<const Array> arguments,
                                       const Options& options, Expectation& expected) {
  if (is_distributed(lowered)) {
    return "The kernels of a program on several devices are not tried one by one.";
  }
  int kernels = 0;
  const auto watch = [&](mlir::Operation* op) -> reference::Watcher {
    auto kernel = llvm::dyn_cast<ir::FusionOp>(op);
    if (!kernel) return nullptr;
    return std::bind_front(&KernelTrial::run,
                           std::make_shared<KernelTrial>(kernel, ++kernels, options));
  };
  WEFT_ASSIGN_OR_RETURN(const auto stepwise, reference::compile(lowered, watch));
  WEFT_ASSIGN_OR_RETURN(const Arrays results, call(*stepwise, arguments));
  WEFT_ASSIGN_OR_RETURN(const std::string found, expected.compare(results));
  if (!found.empty()) {
    return "No kernel differs, but the reference differs too on what the passes made of the "
           "program. To find the pass, run the files of --dump_to with --runtime=reference.";
  }
  return "No kernel differs by itself. Either the program magnifies rounding errors, as a near tie "
         "in a comparison does, or the fault is in weft's buffers or loops.";
}

}  // namespace

std::optional<std::string> difference(const Array& actual, const Array& wanted,
                                      Tolerance tolerance) {
  const int64_t count = actual.type().element_count();
  int64_t wrong = 0, first = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (!matches(actual, wanted, i, tolerance) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return std::nullopt;
  reference::Index index = reference::Layout::row_major(actual.shape()).strides;
  for (auto [entry, size] : llvm::zip(index, actual.shape())) entry = first / entry % size;
  return absl::StrFormat("differs in %d of %d elements; at %s it is %s, not %s", wrong, count,
                         ir::to_string(index), element_text(actual, first),
                         element_text(wanted, first));
}

std::string describe_setting(const Options& options) {
  return absl::StrCat("--runtime=", options.runtime, options.fusion ? " --fusion" : " --nofusion",
                      " --threads=", options.threads,
                      options.guard_buffers ? " --guard_buffers" : "");
}

absl::Status check_against_reference(mlir::ModuleOp module, std::span<const Array> arguments,
                                     std::span<const Options> settings) {
  const int devices = settings.empty() ? 1 : settings[0].devices;
  WEFT_ASSIGN_OR_RETURN(Expectation expected, Expectation::create(module, arguments, devices));
  for (Options options : settings) {
    options.cache = false;  // The back end has to see the module.
    options.dump_to.clear();
    const ir::OwningModule lowered = module.clone();
    WEFT_ASSIGN_OR_RETURN(const auto executable, compile(*lowered, options));
    WEFT_ASSIGN_OR_RETURN(const Arrays actual, call(*executable, arguments));
    WEFT_ASSIGN_OR_RETURN(const std::string found, expected.compare(actual));
    if (found.empty()) continue;
    const absl::StatusOr<std::string> cause = find_cause(*lowered, arguments, options, expected);
    return invalid("with ", describe_setting(options), ", ", found, " as in the reference\n",
                   cause.ok() ? *cause : cause.status().message());
  }
  return absl::OkStatus();
}

}  // namespace weft
