// Single elements of arrays of any type, and walks over their positions.

#pragma once

#include <cstdint>
#include <span>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include "weft/runtime/base/array.h"

namespace weft::reference {

// A real element's bits. Those of a signed integer are extended with its sign.
uint64_t load_bits(const Array& array, int64_t position);
void store_bits(const Array& array, int64_t position, uint64_t bits);
void copy_element(const Array& to, int64_t to_position, const Array& from, int64_t from_position);

// An element of any type as a double, and back as `convert` would: a float rounds, and an integer
// truncates and saturates.
double load_real(const Array& array, int64_t position);
void store_real(const Array& array, int64_t position, double value);

// A real element has no imaginary part, and drops one that is stored.
std::complex<double> load_complex(const Array& array, int64_t position);
void store_complex(const Array& array, int64_t position, std::complex<double> value);
void convert_element(const Array& to, const Array& from, int64_t position);

// An integer element. An unsigned one that is too large for the result gives its highest value.
int64_t load_index(const Array& array, int64_t position);

// A float's bits, mapped to integers that have its total order: -NaN < -inf < -0 < 0 < inf < NaN.
int64_t total_order_key(const Array& array, int64_t position);

using Index = llvm::SmallVector<int64_t, 8>;
using IndexRef = llvm::ArrayRef<int64_t>;

// An affine map from indices to positions.
struct Layout {
  int64_t offset = 0;
  Index strides;

  static Layout row_major(IndexRef shape);
  int64_t position(IndexRef index) const;
  // The map over just these dimensions, in this order.
  Layout along(IndexRef dimensions) const;
};

// Both go in row-major order.
void for_each_index(IndexRef shape,
                    llvm::function_ref<void(IndexRef index, int64_t ordinal)> visit);
void copy_elements(IndexRef shape, const Array& to, const Layout& to_layout, const Array& from,
                   const Layout& from_layout);

}  // namespace weft::reference
