#include "tools/io/tensor_files.h"

#include <cstring>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "weft/runtime/base/element_type.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/npy.h"
#include "weft/runtime/io/safetensors.h"

namespace weft {
namespace {

bool is_numpy(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".npy") || absl::EndsWithIgnoreCase(path, ".npz");
}

// Commas divide a list only after a known extension, so a file's name may hold others.
std::vector<std::string> paths_in(const std::string& list) {
  std::vector<std::string> paths;
  for (absl::string_view piece : absl::StrSplit(list, ',')) {
    if (paths.empty() || is_numpy(paths.back()) || paths.back().ends_with(".safetensors")) {
      paths.emplace_back(piece);
    } else {
      absl::StrAppend(&paths.back(), ",", piece);
    }
  }
  return paths;
}

absl::StatusOr<std::vector<Array>> read_arrays(const std::string& inputs, size_t wanted,
                                               std::span<const std::string> names) {
  std::vector<Array> arrays;
  if (inputs.empty()) return arrays;
  if (is_numpy(inputs)) {
    for (const std::string& path : paths_in(inputs)) {
      WEFT_ASSIGN_OR_RETURN(arrays.emplace_back(), read_npy(path));
    }
    return arrays;
  }
  Safetensors file;
  for (const std::string& path : paths_in(inputs)) {
    WEFT_ASSIGN_OR_RETURN(Safetensors part, read_safetensors(path));
    file.arrays.merge(part.arrays);
    if (part.arrays.empty()) continue;
    return invalid("two files of --inputs have a tensor '", part.arrays.begin()->first, "'");
  }
  const auto take_next = [&] {
    const size_t i = arrays.size();
    const bool by_name = i < names.size() && file.arrays.contains(names[i]);
    return file.arrays.extract(by_name ? names[i] : absl::StrCat("arg", i));
  };
  while (auto entry = take_next()) arrays.push_back(std::move(entry.mapped()));
  if (arrays.size() >= wanted) return arrays;
  if (const size_t i = arrays.size(); i < names.size() && names[i] != absl::StrCat("arg", i)) {
    return invalid(inputs, " has no tensor '", names[i], "' or arg", i);
  }
  return invalid(
      inputs, " has no tensor arg", arrays.size(), "; the program takes ", wanted,
      wanted == 1 ? ", named arg0" : absl::StrCat(", named arg0 to arg", wanted - 1),
      file.arrays.empty() ? "" : ", but the file has '" + file.arrays.begin()->first + "'");
}

}  // namespace

absl::StatusOr<std::vector<Array>> read_arguments(const std::string& inputs,
                                                  const Signature& signature,
                                                  std::span<const std::string> names) {
  const size_t wanted = signature.arguments.size();
  WEFT_ASSIGN_OR_RETURN(std::vector<Array> arrays, read_arrays(inputs, wanted, names));
  if (arrays.size() != wanted) {
    return invalid(
        "the program takes ", wanted, wanted == 1 ? " argument" : " arguments",
        ", but --inputs gives ", arrays.size(),
        arrays.size() > wanted ? "; jax.jit drops unused ones unless keep_unused=True" : "");
  }
  for (size_t i = 0; i < wanted; ++i) {
    if (const ArrayType& type = signature.arguments[i].type; arrays[i].type() != type) {
      return invalid(i < names.size() ? names[i] : absl::StrCat("arg", i), " is ",
                     arrays[i].type().to_string(), ", but the program takes ", type.to_string());
    }
  }
  return arrays;
}

absl::StatusOr<std::vector<Array>> random_arguments(const Signature& signature, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto real = [&] { return (random() >> 40) * 0x1p-24; };
  std::vector<Array> arrays;
  for (const Signature::Argument& argument : signature.arguments) {
    WEFT_ASSIGN_OR_RETURN(const Array array, Array::allocate(argument.type));
    const DType dtype = array.dtype();
    with_element_type(real_dtype(dtype), [&]<typename T>(T) {
      const std::span parts(reinterpret_cast<T*>(array.data()),
                            array.type().byte_size() / sizeof(T));
      for (T& part : parts)
        part = T(is_inexact(dtype) ? real() : random() % (dtype == boolean ? 2 : 8));
    });
    arrays.push_back(array);
  }
  return arrays;
}

std::vector<std::string> input_files(const std::string& program, const std::string& inputs) {
  std::vector<std::string> files = paths_in(inputs);
  files.push_back(program);
  return files;
}

std::vector<Output> output_files(const std::string& output) {
  if (!is_numpy(output)) return {{"--output", output}};
  std::vector<Output> files;
  for (const std::string& path : paths_in(output)) files.push_back({"--output", path});
  return files;
}

absl::Status validate_output(const std::string& output, size_t result_count) {
  if (absl::EndsWithIgnoreCase(output, ".npz")) {
    return invalid("weft writes safetensors and .npy files, but not .npz");
  }
  if (!is_numpy(output) || paths_in(output).size() == result_count) return absl::OkStatus();
  return invalid("the program has ", result_count, " results, but --output names ",
                 paths_in(output).size(), " .npy files; name one for each, or a safetensors file");
}

absl::Status write_results(const std::string& output, std::span<const Array> results) {
  WEFT_RETURN_IF_ERROR(validate_output(output, results.size()));
  if (is_numpy(output)) {
    const std::vector<std::string> paths = paths_in(output);
    for (size_t i = 0; i < paths.size(); ++i) WEFT_RETURN_IF_ERROR(write_npy(paths[i], results[i]));
    return absl::OkStatus();
  }
  Safetensors file;
  for (size_t i = 0; i < results.size(); ++i) file.arrays[absl::StrCat("result", i)] = results[i];
  return write_safetensors(output, file);
}

}  // namespace weft
