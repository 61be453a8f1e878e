#include "tools/train/ranks.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

#include "weft/core/jit.h"
#include "weft/models/internal/support.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"

namespace weft::train {
namespace {

Communicator& ranks() {
  static Communicator& joined =
      *value_or_throw(Client::of_process().communicators().current(default_options()));
  return joined;
}

}  // namespace

bool is_first_rank() { return ranks().rank() == 0; }

void require_agreement(const std::vector<std::string>& facts) {
  std::string lines;
  for (const std::string& fact : facts) lines += absl::Utf8SafeCEscape(fact) + "\n";
  const std::vector<std::string> all = value_or_throw(ranks().gather(lines, "settings"));
  const std::vector<std::string> first = absl::StrSplit(all[0], '\n');
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    const std::vector<std::string> other = absl::StrSplit(all[rank], '\n');
    const auto [wanted, found] = std::ranges::mismatch(first, other);
    fail("the ranks disagree: rank 0 has ", *wanted, ", and rank ", rank, " has ", *found);
  }
}

std::vector<double> sum_over_ranks(std::vector<double> numbers, const char* purpose) {
  const Array array = Array::borrow({f64, {std::ssize(numbers)}}, numbers.data());
  throw_if_error(ranks().run(Collective::Kind::all_reduce, array, array, purpose));
  return numbers;
}

Trouble share_trouble(Trouble own) {
  const bool is_troubled = own.signal != 0 || !own.error.empty();
  if (ranks().size() == 1 || sum_over_ranks({1.0 * is_troubled}, "trouble")[0] == 0) return own;
  Trouble shared;
  const std::string text = static_cast<char>(own.signal) + own.error;
  for (int rank = 0; const std::string& each : value_or_throw(ranks().gather(text, "troubles"))) {
    if (shared.signal == 0) shared.signal = each[0];
    if (shared.error.empty() && each.size() > 1) {
      shared.error = absl::StrCat("on rank ", rank, ", ", each.substr(1));
    }
    ++rank;
  }
  return shared;
}

double seconds_waited_for_ranks() { return ranks().seconds_waited(); }

}  // namespace weft::train
