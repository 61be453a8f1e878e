#include "weft/runtime/distributed/transport.h"

#include "absl/strings/str_cat.h"

namespace weft {

Greeting Greeting::farewell(std::string_view reason) {
  Greeting greeting{.has_left = true};
  reason.substr(0, reason.find('\n')).copy(greeting.reason, sizeof greeting.reason - 1);
  return greeting;
}

Greeting CollectiveCall::greeting() const {
  Greeting greeting{.fingerprint = collective.fingerprint, .kind = collective.kind};
  for (const ArrayType& type : types) greeting.bytes += type.byte_size();
  return greeting;
}

absl::Status Greeting::expect_same(const Greeting& other, int rank, int other_rank) const {
  if (has_left == other.has_left && fingerprint == other.fingerprint && kind == other.kind &&
      bytes == other.bytes) {
    return absl::OkStatus();
  }
  if (other.has_left) {
    return absl::AbortedError(
        absl::StrCat("rank ", rank, " stops because rank ", other_rank, " ", other.reason));
  }
  const auto place = [](const Greeting& g) {
    return absl::StrCat(std::string(Collective{g.kind}.name()), " of ", g.bytes, " bytes");
  };
  return absl::InvalidArgumentError(absl::StrCat(
      "the ranks disagree: rank ", rank, " is at ", place(*this), ", and rank ", other_rank, " at ",
      place(*this) == place(other) ? "another " : "", place(other),
      "\nAll must run the same program with the same options, and take the same path to each "
      "collective."));
}

}  // namespace weft
