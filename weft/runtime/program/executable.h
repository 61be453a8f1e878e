#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/base/array.h"
#include "weft/runtime/program_stats.h"

namespace weft {

struct Signature {
  struct Argument {
    ArrayType type;
    bool overwritten = false;  // It was donated, and the program takes advantage of that.
  };
  struct Result {
    ArrayType type;
    std::optional<int> argument;  // The overwritten argument in whose memory it is left.
  };

  // Refuses arguments of another number or type.
  absl::Status validate(std::span<const Array> given) const;

  std::vector<Argument> arguments;
  std::vector<Result> results;
};

// A program that is ready to run. Several threads may call one at once.
class Executable {
 public:
  explicit Executable(Signature signature, ProgramStats stats = {}, Device* device = nullptr)
      : signature_(std::move(signature)), stats_(stats), device_(device) {}
  virtual ~Executable() = default;

  const Signature& signature() const { return signature_; }
  const ProgramStats& stats() const { return stats_; }
  // Where it runs and leaves its results. Null is the host.
  Device* device() const { return device_; }

  // Overwritten arguments are moved out of `arguments`; one whose memory has another owner is
  // copied instead. A wrong argument or a lack of memory leaves all of them as they were.
  // On a device, the call may return before the work is done: reading a result waits for it.
  virtual absl::StatusOr<std::vector<Array>> call(std::span<Array> arguments) const = 0;

 private:
  Signature signature_;
  ProgramStats stats_;
  Device* device_;
};

// One that runs on the host, or on a single device.
class LocalExecutable : public Executable {
 public:
  using Executable::Executable;

  absl::StatusOr<std::vector<Array>> call(std::span<Array> arguments) const final;

  // The halves of a call. The first changes no value, and gives the memory for the results.
  absl::StatusOr<std::vector<Array>> prepare(std::span<Array> arguments) const;
  absl::Status launch(std::span<Array> arguments, std::span<Array> results) const;

 protected:
  // Fills `results`, which are allocated already. One that is left in an argument is empty here.
  // Overwritten arguments are where the executable runs. So are the others, if that is the host.
  virtual absl::Status run(std::span<const Array> arguments,
                           std::span<const Array> results) const = 0;
};

}  // namespace weft
