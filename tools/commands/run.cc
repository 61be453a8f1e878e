#include <iostream>

#include "tools/commands/command.h"
#include "tools/commands/program.h"
#include "tools/io/tensor_files.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/print.h"

namespace weft {
namespace {

class RunCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"inputs", &inputs_, kInputsHelp},
        {"entry", &entry_, kEntryHelp},
        {"encoding", &encoding_, kEncodingHelp},
        {"output", &output_, absl::StrCat(kOutputHelp, "; without it, they are printed")},
        {"check", &check_,
         "first compare every runtime with the reference, on random inputs if none are given"},
    };
  }

  absl::Status run(std::span<const std::string> operands, const Options& given) override {
    WEFT_RETURN_IF_ERROR(
        validate_outputs(output_files(output_), input_files(operands[0], inputs_), given));
    const auto read = check_ ? ProgramFile::read : ProgramFile::read_to_compile;
    WEFT_ASSIGN_OR_RETURN(const auto program, read(operands[0], given, {entry_, words, encoding_}));
    const Options& options = program->options();
    WEFT_ASSIGN_OR_RETURN(const Signature signature, program->signature());
    WEFT_RETURN_IF_ERROR(validate_output(output_, signature.results.size()));
    WEFT_ASSIGN_OR_RETURN(std::vector<Array> arguments,
                          program->arguments(inputs_, check_ ? std::optional(0) : std::nullopt));
    if (check_) {
      WEFT_ASSIGN_OR_RETURN(const int settings, program->check(arguments, options));
      std::cerr << "All " << settings << " settings agree with the reference.\n";
    }
    WEFT_ASSIGN_OR_RETURN(const auto executable, program->compile(options));
    WEFT_ASSIGN_OR_RETURN(const std::vector<Array> results, executable->call(arguments));
    if (!output_.empty()) return write_results(output_, results);
    for (size_t i = 0; i < results.size(); ++i) {
      WEFT_RETURN_IF_ERROR(results[i].fetch());
      const std::string label = absl::StrCat("result", i, ": ", results[i].type().to_string(), " ");
      std::cout << label << format_elements(results[i], label.size()) << '\n';
    }
    return absl::OkStatus();
  }

 private:
  std::string inputs_;
  std::string entry_;
  std::string encoding_;
  std::string output_;
  bool check_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace weft
