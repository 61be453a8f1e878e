#include "weft/runtime/cpu/workspaces.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "weft/runtime/base/memory.h"

namespace weft {
namespace {

// A call that needs this much takes long enough not to notice a lock that all executables share.
constexpr int64_t kLargeBytes = 1 << 20;
// These many stay whatever their size: a training step and an evaluation, say.
constexpr size_t kAlwaysKept = 2;

struct LargeWorkspaces {
  struct Entry {
    const IdleWorkspaces* owner;
    int64_t bytes;
    Workspace workspace;
  };

  static LargeWorkspaces& instance() {
    static auto& all = *new LargeWorkspaces;
    return all;
  }

  Mutex mutex;
  std::list<Entry> entries;  // The last used is first.
};

}  // namespace

IdleWorkspaces::~IdleWorkspaces() {
  if (!is_large()) return;
  auto& [mutex, entries] = LargeWorkspaces::instance();
  const std::lock_guard lock(mutex);
  entries.remove_if([&](const auto& entry) { return entry.owner == this; });
}

bool IdleWorkspaces::is_large() const { return bytes_each_ >= kLargeBytes; }

std::optional<Workspace> IdleWorkspaces::take() {
  std::optional<Workspace> taken;
  if (!is_large()) {
    const std::lock_guard lock(mutex_);
    if (small_.empty()) return taken;
    taken = std::move(small_.back());
    small_.pop_back();
    return taken;
  }
  auto& [mutex, entries] = LargeWorkspaces::instance();
  const std::lock_guard lock(mutex);
  const auto own = std::ranges::find(entries, this, &LargeWorkspaces::Entry::owner);
  if (own == entries.end()) return taken;
  taken = std::move(own->workspace);
  entries.erase(own);
  return taken;
}

void IdleWorkspaces::put(Workspace workspace) {
  if (!is_large()) {
    const std::lock_guard lock(mutex_);
    return small_.push_back(std::move(workspace));
  }
  auto& [mutex, entries] = LargeWorkspaces::instance();
  const std::lock_guard lock(mutex);
  entries.push_front({this, bytes_each_, std::move(workspace)});
  int64_t bytes = 0;
  for (const auto& entry : entries) bytes += entry.bytes;
  for (; entries.size() > kAlwaysKept && bytes > memory_limit() / 8; entries.pop_back())
    bytes -= entries.back().bytes;
}

void IdleWorkspaces::free_large() {
  auto& [mutex, entries] = LargeWorkspaces::instance();
  const std::lock_guard lock(mutex);
  entries.clear();
}

}  // namespace weft
