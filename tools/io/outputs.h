// Keeps a command from writing over what it reads.

#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

#include "weft/runtime/options.h"

namespace weft {

struct Output {
  std::string flag;  // "--log"
  std::string path;  // Empty if the flag was not given.
  // Text near the start of every file that the flag writes. A file that has it is an earlier
  // output, and may be replaced even though it lies in an input folder.
  std::string signature = {};
};

inline Output logits_output(const std::string& path) { return {"--logits", path, R"("logits":{)"}; }

// Fails if an output is, by any name or link, an input, a file at any depth of an input folder, or
// another output. The files that `options` name count too.
absl::Status validate_outputs(std::vector<Output> outputs, std::vector<std::string> inputs,
                              const Options& options);

// Follows links. Neither has to exist.
bool is_inside(const std::string& path, const std::string& folder);

}  // namespace weft
