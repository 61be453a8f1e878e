// Where a matrix's elements lie in a warp's registers, as the PTX manual gives it under "Matrix
// Fragments for mma.m16n8k16", "mma.m16n8k8" and "ldmatrix".

#pragma once

#include <array>
#include <cstdint>

#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu::sim {

// What each lane brings to an instruction.
using WarpRegisters = std::array<std::array<int32_t, 6>, kWarpSize>;

// Each lane has four registers of A and then two of B. Adds to one lane's four sums.
void multiply_fragments(MmaForm form, const WarpRegisters& operands, int lane, int32_t* sums);

// Each lane has read one row. Gives one lane its four registers.
void deal_matrices(const WarpRegisters& rows, bool transposes, int lane, int32_t* registers);

float approximate_exp2(float x);
uint32_t round_to_tf32(float x);

}  // namespace weft::gpu::sim
