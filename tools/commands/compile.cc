#include <filesystem>
#include <iostream>

#include "absl/strings/str_format.h"

#include "tools/commands/command.h"
#include "tools/commands/program.h"
#include "tools/io/outputs.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

class CompileCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"output", &output_, "the .weft file to write"},
        {"encoding", &encoding_, kEncodingHelp},
    };
  }

  std::string epilogue() const override {
    return "Of several programs, each becomes an entry point with its file's name. A .weft file\n"
           "is compiled again from its IR, for this machine unless --target names another.\n";
  }

  absl::Status run(std::span<const std::string> operands, const Options& options) override {
    if (output_.empty()) return invalid("`weft compile` needs --output=FILE.weft");
    WEFT_RETURN_IF_ERROR(
        validate_outputs({{"--output", output_}}, {operands.begin(), operands.end()}, options));
    StoredFile file;
    for (const std::string& path : operands) {
      WEFT_ASSIGN_OR_RETURN(StoredFile part, compile_file(path, options, words, encoding_));
      WEFT_RETURN_IF_ERROR(merge_metadata(part, file));
      for (StoredEntry& entry : part.entries) {
        if (operands.size() > 1 && entry.name == "main") entry.name = fs::path(path).stem();
        file.entries.push_back(std::move(entry));
      }
    }
    WEFT_RETURN_IF_ERROR(write_program_file(output_, file));
    for (const StoredEntry& entry : file.entries) {
      std::cerr << absl::StrFormat("%s: %d kernels for %s, and %s of temporaries\n", entry.name,
                                   entry.program->stats.kernels, entry.program->target,
                                   format_bytes(entry.program->stats.temp_bytes));
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status merge_metadata(const StoredFile& from, StoredFile& into) {
    for (const auto& [key, value] : from.metadata) {
      if (into.metadata.try_emplace(key, value).first->second == value) continue;
      return invalid("the programs differ in their metadata '", key, "'");
    }
    return absl::OkStatus();
  }

  std::string output_;
  std::string encoding_;
};

}  // namespace

std::unique_ptr<Command> make_compile_command() { return std::make_unique<CompileCommand>(); }

}  // namespace weft
