#pragma once

#include <string>

namespace weft {

// How programs are compiled and run. Each field is also a flag of the `weft` program and of the
// WEFT_FLAGS environment variable; docs/flags.md describes them.
struct Options {
  std::string runtime = "compiled";
  int threads = 0;  // 0: one for each core that the process may use.
  std::string matmul_precision = "highest";
  std::string opt = "default";
  bool cache = true;
  std::string cache_dir;

  // For finding out what happens.
  std::string dump_to;
  bool profile = false;
  bool check_nans = false;
  bool guard_buffers = false;

  // For finding out what an optimisation is worth.
  bool fusion = true;
  std::string disable;  // Names of optimisations, with commas between them.
  bool onednn = false;
  std::string vectorize = "explicit";
  bool alias_metadata = true;
  bool thunk_dag = false;
  bool cuda_graphs = true;

  // Where they run.
  int devices = 1;
  int rank_timeout = 300;  // Seconds.
  std::string target;      // The processor to compile for, if not this machine's.
  std::string plugin;

  bool operator==(const Options&) const = default;
};

}  // namespace weft
