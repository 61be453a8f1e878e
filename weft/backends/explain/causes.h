// The causes that a launch's time may have, and the words for them.

#pragma once

#include "weft/backends/explain/diagnosis.h"
#include "weft/backends/explain/lineage.h"

namespace weft::explain {

struct Claim {
  Cause cause;
  ir::Origin origin;
  double share;  // Of the time that earlier claims have left.
  std::string why, advice;
  std::optional<Trial> trial = {};
  std::vector<unsigned> arguments = {};  // If not those nearest to the launch.
};

// Which causes apply follows from counts alone. Times only decide their shares.
class Causes {
 public:
  Causes(const Breakdown& breakdown, const InputFacts& input, const Options& options);

  // From the most particular. The last takes all that is left.
  std::vector<Claim> claims_on(const Part& part) const;

 private:
  using Found = std::optional<Claim>;

  Found collective(const Part& part) const;
  Found call(const Part& part) const;
  Found tiny_program(const Part& part) const;
  Found not_donated(const Part& part) const;
  Found copy_in_loop(const Part& part) const;
  Found waiting_lanes(const Part& part) const;
  Found unintended_f64(const Part& part) const;
  Found stacked_residual(const Part& part) const;
  Found scalar(const Part& part) const;
  Found tiny_steps(const Part& part) const;
  Found large_temporary(const Part& part) const;
  Found one_thread(const Part& part) const;
  static Claim bound(const Part& part);

  const Breakdown& breakdown_;
  const InputFacts& input_;
  const Options& options_;
  std::vector<unsigned> kept_arguments_;
  int64_t kept_bytes_ = 0;
  llvm::DenseMap<mlir::Operation*, int64_t> bytes_written_anew_;  // Because those are kept.
  llvm::DenseMap<mlir::Operation*, Residuals> residuals_;
  int64_t large_bytes_;  // Of a temporary.
};

}  // namespace weft::explain
