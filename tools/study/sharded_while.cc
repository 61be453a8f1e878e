// A JAX user's batched nested while loop took 20 times as long sharded as under pmap
// (jax-ml/jax issue 20968). Batching makes each condition "is any lane active?", and sharding makes
// that an all_reduce. Is that the whole cause, and does it go if each device tests its own lanes?

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "tools/study/studies.h"
#include "weft/core/core.h"
#include "weft/runtime/distributed/communicator.h"

namespace weft::study {
namespace {

constexpr int64_t kUsersLanes = 30;

// The sum of the steps that one lane takes.
Tensor lane(const Tensor& start) {
  using Pair = std::pair<Tensor, Tensor>;
  const auto round = [](const Pair& state) {
    const auto& [counter, t] = state;
    const Tensor y = random::uniform(stack({zeros({}, u32), astype(counter, u32)}), {});
    const Pair end =
        while_loop([](const Pair& s) { return s.first < 2; },
                   [](const Pair& s) { return Pair(s.first + 0.1, s.second + 0.1); }, Pair(y, t));
    return Pair(counter + 1, end.second);
  };
  return while_loop([](const Pair& s) { return s.first < 5; }, round, Pair(start, zeros({})))
      .second;
}

// Every variant's result passes through here, since pmap's has a row for each device.
std::vector<Tensor> first_lanes(const Tensor& result, int64_t lanes) {
  return {tensor(result.data<float>().first(lanes), {lanes})};
}

std::vector<Variant> variants_on(const Study& study, int devices, const Tensor& starts) {
  const int64_t lanes = starts.size(), each = (lanes + devices - 1) / devices;
  const auto variant = [&](std::string name, const auto& function, const Tensor& input,
                           const std::string& disable = "") -> Variant {
    Options options = study.options();
    options.devices = devices;
    options.threads = 1;
    if (!disable.empty()) options.disable += "," + disable;
    return {std::move(name),
            [=, f = jit(function, options)] { return first_lanes(f(input), lanes); }};
  };
  // pmap needs equal rows, so the first lanes come again at the end.
  const Tensor rows = reshape(take(starts, arange(devices * each) % lanes), {devices, each});
  return {variant("pmap", pmap(vmap(lane)), rows),
          variant("sharded, lockstep", vmap(lane), shard(starts), "local-conditions"),
          variant("sharded, local", vmap(lane), shard(starts))};
}

int64_t collectives_of(const Variant& variant) {
  const int64_t before = collectives_run();
  variant.call();
  return collectives_run() - before;
}

struct Range {
  double least = INFINITY, most = 0;

  void add(double value) { least = std::min(least, value), most = std::max(most, value); }
  std::string text() const {
    const std::string low = format_number(least), high = format_number(most);
    return low == high ? low : low + " to " + high;
  }
};

// Over the comparisons on more than one device.
struct Summary {
  Range lockstep, local, lockstep_collectives, local_collectives;
  bool lockstep_is_slower = true;
};

void compare_on(Study& study, int devices, const Tensor& starts, const char* trips,
                Summary& summary) {
  const std::string title = absl::StrCat(starts.size(), " lanes with ", trips, " trip counts, ",
                                         devices, devices == 1 ? " device" : " devices");
  std::vector<Variant> variants = variants_on(study, devices, starts);
  std::vector<int64_t> counts;
  for (Variant& variant : variants) {
    counts.push_back(collectives_of(variant));
    absl::StrAppend(&variant.name, ": ", counts.back(), " collectives");
  }
  const Table& t = study.compare({title, "us", 1e6, /*tolerance=*/0}, variants);
  if (devices == 1) return;
  const Ratio lockstep(t.rows[1], t.rows[0]);
  summary.lockstep.add(lockstep.median());
  summary.lockstep_is_slower &= lockstep.is_slower();
  summary.local.add(Ratio(t.rows[2], t.rows[0]).median());
  summary.lockstep_collectives.add(counts[1]);
  summary.local_collectives.add(counts[2]);
}

}  // namespace

void sharded_while(Study& study, int64_t size) {
  study.describe("every device", "one thread");
  bool is_the_cause = true, is_cured = true;
  for (const int64_t lanes : {kUsersLanes, size}) {
    const Tensor unequal = random::randint(random::key(0), {lanes}, -2, 2);
    Summary summary;
    for (const int devices : {1, 2, 8}) {
      compare_on(study, devices, unequal, "unequal", summary);
      if (lanes == kUsersLanes)
        compare_on(study, devices, full({lanes}, -2, i32), "equal", summary);
    }
    study.conclude(absl::StrCat(
        "With ", lanes, " lanes on 2 and 8 devices, the sharded loops in lockstep run ",
        summary.lockstep_collectives.text(), " collectives, and take ", summary.lockstep.text(),
        " times as long as pmap. With local conditions they run ", summary.local_collectives.most,
        ", and take ", summary.local.text(), " times as long."));
    is_the_cause &= summary.lockstep_is_slower;
    is_cured &= summary.local.most <= 1.1;
  }
  study.conclude(absl::StrCat(
      "On this machine, a collective in every loop test ",
      is_the_cause ? "slows" : "does not always slow", " the sharded loops. Without it they ",
      is_cured ? "are within 10% of pmap." : "are not always within 10% of pmap."));
}

}  // namespace weft::study
