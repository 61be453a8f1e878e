#include "weft/runtime/imports.h"

#include <cmath>
#include <cstring>

#include "weft/runtime/library_matmul.h"
#include "weft/runtime/thunk.h"

namespace weft {
namespace {

int32_t execute_step(Call* call, int64_t step) { return call->thunks[step]->execute(*call); }

template <typename Type>
void* address(Type* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

#define WEFT_UNARY(name) \
  {#name, address<double(double)>(::name)}, { #name "f", address(::name##f) }
#define WEFT_BINARY(name) \
  {#name, address<double(double, double)>(::name)}, { #name "f", address(::name##f) }

const SymbolTable& runtime_imports() {
  static const auto& imports = *new SymbolTable{
      {kExecuteStepImport, address(execute_step)},
      {kMatmulImport, address(library_matmul)},
      {"memcpy", address(std::memcpy)},
      {"memmove", address(std::memmove)},
      {"memset", address(std::memset)},
      // Math that has no vector polynomial.
      WEFT_UNARY(cbrt),
      WEFT_UNARY(cos),
      WEFT_UNARY(erf),
      WEFT_UNARY(exp),
      WEFT_UNARY(expm1),
      WEFT_UNARY(log),
      WEFT_UNARY(log1p),
      WEFT_UNARY(sin),
      WEFT_UNARY(tan),
      WEFT_UNARY(tanh),
      WEFT_BINARY(atan2),
      WEFT_BINARY(fmod),
      WEFT_BINARY(pow),
      // What LLVM calls where the processor lacks the instruction.
      WEFT_UNARY(ceil),
      WEFT_UNARY(floor),
      WEFT_UNARY(round),
      WEFT_UNARY(roundeven),
      WEFT_UNARY(trunc),
      {"fma", address<double(double, double, double)>(::fma)},
      {"fmaf", address(::fmaf)},
  };
  return imports;
}

}  // namespace weft
