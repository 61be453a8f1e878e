// A loop whose innermost run is two to four elements, as of complex numbers or points, would use as
// few lanes. Instead each lane takes a whole run: the body is written out for each place in it, and
// the results are interleaved in registers.

#pragma once

#include <optional>

#include "weft/backends/emit/stage_emitter.h"

namespace weft {

struct Interleaving {
  static std::optional<Interleaving> of(const Stage& stage);

  // `runs` numbers them, and may vary across lanes.
  void emit(const StageContext& k, const Stage& stage, const IndexExpr& runs) const;

  int64_t length;  // Of a run.
  int64_t row;     // So many runs follow each other without a jump in any address.
};

}  // namespace weft
