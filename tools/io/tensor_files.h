// The arguments and results of `weft run` and `weft bench`.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/io/outputs.h"
#include "weft/runtime/program/executable.h"

namespace weft {

inline constexpr char kInputsHelp[] =
    "safetensors files of arg0, arg1, ..., or .npy files in order, with commas between";
inline constexpr char kOutputHelp[] =
    "a safetensors file for result0, result1, ..., or an .npy file for each";

// Reads what --inputs names, and checks it against the program. A safetensors file may call the
// arguments by `names`, if there are any, or by their positions.
absl::StatusOr<std::vector<Array>> read_arguments(const std::string& inputs,
                                                  const Signature& signature,
                                                  std::span<const std::string> names = {});

// Floats are uniform in [0, 1), and integers in [0, 8), which suits an index or a trip count.
absl::StatusOr<std::vector<Array>> random_arguments(const Signature& signature, uint64_t seed);

// The files that a command reads, and those that it writes, for validate_outputs.
std::vector<std::string> input_files(const std::string& program, const std::string& inputs);
std::vector<Output> output_files(const std::string& output);

// Fails if --output cannot hold this many results. It is cheap, so ask before the work is done.
absl::Status validate_output(const std::string& output, size_t result_count);
absl::Status write_results(const std::string& output, std::span<const Array> results);

}  // namespace weft
