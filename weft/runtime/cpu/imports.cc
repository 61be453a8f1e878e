#include "weft/runtime/cpu/imports.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "weft/runtime/calls/onednn.h"
#include "weft/runtime/cpu/thunk.h"

namespace weft {
namespace {

int32_t execute_step(Call* call, int64_t step) { return call->thunks[step]->execute(*call); }

// An f16 is passed in the low bits of the register that would hold an f32.
float widen_f16(float carrier) {
  return static_cast<float>(std::bit_cast<Float16>(uint16_t(std::bit_cast<uint32_t>(carrier))));
}
template <typename Float>
float narrow_to_f16(Float value) {
  return std::bit_cast<float>(uint32_t{Float16(value).bits});
}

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
      {kMatmulBf16Import, address(library_matmul_bf16)},
      {kMatmulI8Import, address(library_matmul_i8)},
      {"memcpy", address(std::memcpy)},
      {"memmove", address(std::memmove)},
      {"memset", address(std::memset)},
      // For arguments that the vector polynomials leave out, and for code that has been stored.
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
      {"__extendhfsf2", address(widen_f16)},
      {"__truncsfhf2", address(narrow_to_f16<float>)},
      {"__truncdfhf2", address(narrow_to_f16<double>)},
  };
  return imports;
}

}  // namespace weft
