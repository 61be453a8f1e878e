#include <iostream>

#include "absl/strings/str_cat.h"

#include "tools/commands/command.h"
#include "tools/commands/program.h"
#include "tools/io/outputs.h"
#include "tools/io/tensor_files.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

class ExplainCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"inputs", &inputs_, absl::StrCat(kInputsHelp, "; without it, they are random")},
        {"entry", &entry_, kEntryHelp},
        {"encoding", &encoding_, kEncodingHelp},
        {"calls", &calls_, "how many calls will share its compilation, if not 0"},
        {"json", &json_, "print JSON"},
        {"output", &output_, "also save the report, as .html, .json or .txt"},
    };
  }

  absl::Status run(std::span<const std::string> operands, const Options& given) override {
    WEFT_RETURN_IF_ERROR(
        validate_outputs({{"--output", output_}}, input_files(operands[0], inputs_), given));
    if (!output_.empty()) Explanation::check_file_name(output_);
    WEFT_ASSIGN_OR_RETURN(const auto program,
                          ProgramFile::read(operands[0], given, {entry_, words, encoding_}));
    WEFT_ASSIGN_OR_RETURN(const std::vector<Array> arguments, program->arguments(inputs_, 0));
    WEFT_ASSIGN_OR_RETURN(const Explanation report, program->explain(arguments, calls_));
    std::cout << (json_ ? report.to_json() : report.to_text());
    if (!output_.empty()) report.save(output_);
    return absl::OkStatus();
  }

 private:
  std::string inputs_, entry_, encoding_, output_;
  int64_t calls_ = 0;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_explain_command() { return std::make_unique<ExplainCommand>(); }

}  // namespace weft
