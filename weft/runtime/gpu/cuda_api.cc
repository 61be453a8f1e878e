#include "weft/runtime/gpu/cuda_api.h"

#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "weft/runtime/base/status.h"
#include "weft/runtime/gpu/nccl_api.h"
#include "weft/runtime/gpu/toolkit.h"

namespace weft::gpu {
namespace {

using cuda::Blas;
using cuda::Driver;
using cuda::kLeastDriverVersion;
using cuda::Result;

template <typename... Pieces>
absl::Status no_gpu(const Pieces&... why) {
  return absl::UnavailableError(absl::StrCat("--runtime=gpu found no GPU to use: ", why...));
}

// Fills a table, and notes the first function that the library lacks.
struct Resolver {
  template <typename Function>
  void operator()(Function*& function, const char* symbol) {
    function = reinterpret_cast<Function*>(dlsym(library, symbol));
    if (function == nullptr && missing == nullptr) missing = symbol;
  }

  void* library;
  const char* missing = nullptr;
};

#define WEFT_RESOLVE(member, name, version, ...) resolve(table.member, #name version);

absl::StatusOr<const Driver*> open_driver() {
  static Driver table;
  Resolver resolve{dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)};
  if (resolve.library == nullptr) return no_gpu("NVIDIA's driver (libcuda.so.1) is not installed");
  WEFT_DRIVER_CALLS(WEFT_RESOLVE)
  if (int version = 0; table.driver_get_version != nullptr &&
                       table.driver_get_version(&version) == Result::success &&
                       version < kLeastDriverVersion) {
    return no_gpu("the driver is for CUDA ", version / 1000, ".", version % 1000 / 10,
                  ", and weft needs ", kLeastDriverVersion / 1000, " or later");
  }
  if (resolve.missing != nullptr) return no_gpu("the driver lacks ", resolve.missing);
  if (const Result result = table.init(0); result != Result::success) {
    return no_gpu(table.describe(result));
  }
  return &table;
}

absl::StatusOr<Resolver> open_library(const std::string& name, const char* needed_by) {
  std::vector<std::string> paths = {name};
  for (const char* folder : {"lib64/", "lib/"}) {
    if (const auto path = find_in_toolkit(folder + name)) paths.push_back(*path);
  }
  for (const std::string& path : paths) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return Resolver{library};
  }
  return absl::UnavailableError(
      absl::StrCat(needed_by, " need ", name,
                   ": put its folder in LD_LIBRARY_PATH, or set CUDA_HOME to a CUDA 13 Toolkit"));
}

absl::StatusOr<const Blas*> open_blas() {
  static Blas table;
  const std::string name = "libcublasLt.so.13";
  WEFT_ASSIGN_OR_RETURN(Resolver resolve, open_library(name, "matmuls on a GPU"));
  WEFT_BLAS_CALLS(WEFT_RESOLVE)
  resolve(table.get_status_string, "cublasLtGetStatusString");
  if (resolve.missing != nullptr) return absl::UnavailableError(name + " lacks " + resolve.missing);
  return &table;
}

absl::StatusOr<const nccl::Library*> open_nccl() {
  static nccl::Library table;
  const std::string name = "libnccl.so.2";
  WEFT_ASSIGN_OR_RETURN(Resolver resolve, open_library(name, "collectives between GPUs"));
  WEFT_NCCL_CALLS(WEFT_RESOLVE)
  resolve(table.get_error_string, "ncclGetErrorString");
  resolve(table.get_last_error, "ncclGetLastError");
  if (resolve.missing != nullptr) return absl::UnavailableError(name + " lacks " + resolve.missing);
  return &table;
}

#undef WEFT_RESOLVE

}  // namespace

std::string Driver::describe(Result result) const {
  const char* text = nullptr;
  get_error_string(result, &text);
  return absl::StrCat(text != nullptr ? text : "an unknown error", " (CUDA error ",
                      static_cast<int>(result), ")");
}

absl::Status Driver::check(Result result, std::string_view doing) const {
  if (result == Result::success) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("the GPU failed while ", std::string(doing), ": ", describe(result)));
}

absl::Status Blas::check(cuda::BlasResult result, std::string_view doing) const {
  if (result == cuda::BlasResult::success) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("cuBLASLt failed while ", std::string(doing), ": ", get_status_string(result)));
}

absl::Status nccl::Library::check(nccl::Result result, std::string_view doing) const {
  if (result == nccl::Result::success) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("NCCL failed while ", std::string(doing), ": ",
                                          get_error_string(result), ": ", get_last_error(nullptr)));
}

absl::StatusOr<const Driver*> cuda::load_driver() {
  static const auto& driver = *new auto(open_driver());
  return driver;
}

absl::StatusOr<const Blas*> cuda::load_blas() {
  static const auto& blas = *new auto(open_blas());
  return blas;
}

absl::StatusOr<const nccl::Library*> nccl::load_library() {
  static const auto& library = *new auto(open_nccl());
  return library;
}

}  // namespace weft::gpu
