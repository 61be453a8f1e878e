// A command of the `weft` program. To add one, derive from Command and give it a row in main.cc.

#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "weft/runtime/base/flags.h"
#include "weft/runtime/options.h"

namespace weft {

class Command {
 public:
  virtual ~Command() = default;

  // Its own flags, bound to its members. Every command also takes those of Options.
  virtual std::vector<Flag> flags() = 0;

  // What --help prints after the flags.
  virtual std::string epilogue() const { return ""; }

  // `operands` are the words that are not flags, as many as the command's row asks for. An error,
  // or a thrown weft::Error, is printed and ends the program with status 1.
  virtual absl::Status run(std::span<const std::string> operands, const Options& options) = 0;

  // Everything after the command's name, which tells an option at its default from one not given.
  std::vector<std::string> words;
};

std::unique_ptr<Command> make_train_command();
std::unique_ptr<Command> make_generate_command();
std::unique_ptr<Command> make_classify_command();
std::unique_ptr<Command> make_export_command();
std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_explain_command();
std::unique_ptr<Command> make_compile_command();
std::unique_ptr<Command> make_opt_command();
std::unique_ptr<Command> make_study_command();

}  // namespace weft
