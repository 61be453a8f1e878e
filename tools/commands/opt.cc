#include <iostream>

#include "absl/strings/str_split.h"

#include "tools/commands/command.h"
#include "tools/commands/program.h"
#include "tools/io/outputs.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft {
namespace {

class OptCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"passes", &passes_, "the passes to run, in order, with commas between"},
        {"entry", &entry_, kEntryHelp},
        {"encoding", &encoding_, kEncodingHelp},
        {"locations", &locations_, "print each op's scope and source line"},
        {"output", &output_, "a file to write instead of printing"},
    };
  }

  std::string epilogue() const override { return "Passes:\n" + describe_passes(); }

  absl::Status run(std::span<const std::string> operands, const Options& options) override {
    WEFT_RETURN_IF_ERROR(validate_outputs({{"--output", output_}}, {operands[0]}, options));
    WEFT_ASSIGN_OR_RETURN(const auto program,
                          ProgramFile::read(operands[0], options, {entry_, words, encoding_}));
    const std::vector<std::string> names = absl::StrSplit(passes_, ',', absl::SkipEmpty());
    WEFT_RETURN_IF_ERROR(program->run_passes(names, program->options()));
    const std::string text = program->text(locations_);
    if (!output_.empty()) return write_file(output_, text);
    std::cout << text;
    return absl::OkStatus();
  }

 private:
  std::string passes_;
  std::string entry_;
  std::string encoding_;
  bool locations_ = false;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> make_opt_command() { return std::make_unique<OptCommand>(); }

}  // namespace weft
