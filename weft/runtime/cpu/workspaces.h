#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "weft/runtime/base/fork.h"

namespace weft {

// The memory of one call. It is kept for the next, whose slots then lack only the arguments and the
// results.
struct Workspace {
  std::vector<std::shared_ptr<std::byte>> memory;
  std::byte* scratch = nullptr;
  std::vector<void*> slots;
  const std::atomic<bool>* interrupt_flag = nullptr;
};

// One executable's workspaces, between its calls. A process may hold thousands of executables, so
// the large workspaces that were used longest ago are freed when they take too much in all.
class IdleWorkspaces {
 public:
  explicit IdleWorkspaces(int64_t bytes_each) : bytes_each_(bytes_each) {}
  ~IdleWorkspaces();

  std::optional<Workspace> take();
  void put(Workspace workspace);

  // Frees all the large ones, of every executable.
  static void free_large();

 private:
  bool is_large() const;

  const int64_t bytes_each_;
  Mutex mutex_;
  std::vector<Workspace> small_;
};

}  // namespace weft
