#include "weft/runtime/calls/lapack/library.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"

#include "weft/runtime/base/fork.h"

namespace weft::lapack {
namespace {

void* library = nullptr;

absl::Status open() {
  // This copy is weft's own, so its settings are not those of NumPy or SciPy.
  library = dlopen("libscipy_openblas.so", RTLD_NOW);
  if (library == nullptr)
    return absl::NotFoundError(absl::StrCat("cannot load LAPACK: ", dlerror()));
  reinterpret_cast<void (*)(int)>(find("scipy_openblas_set_num_threads"))(1);
  reinterpret_cast<void (*)(int)>(find("scipy_LAPACKE_set_nancheck"))(0);
  return absl::OkStatus();
}

}  // namespace

absl::Status load() {
  const ForkGuard guard;
  static const absl::Status status = open();
  return status;
}

void* find(const char* symbol) { return dlsym(library, symbol); }

}  // namespace weft::lapack
