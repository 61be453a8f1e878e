#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <iostream>
#include <new>

#include "absl/strings/str_format.h"

#include "weft/runtime/status.h"
#include "weft/tools/command.h"

namespace weft {
namespace {

constexpr int kRefused = 1;
constexpr int kMisused = 2;

struct Row {
  std::string name;
  std::string operand;  // "" for none, "FILE" for one, "FILE..." for one or more.
  std::string summary;
  std::unique_ptr<Command> (*make)();
};

const Row kCommands[] = {
    {"train", "", "train or fine-tune a GPT or a ViT", make_train_command},
    {"generate", "", "continue a text with a GPT", make_generate_command},
    {"classify", "IMAGE...", "label images with a ViT", make_classify_command},
    {"run", "PROGRAM", "call a StableHLO program or a .weft file", make_run_command},
    {"bench", "PROGRAM", "time a StableHLO program or a .weft file", make_bench_command},
    {"compile", "PROGRAM...", "write a .weft file, which runs without the compiler",
     make_compile_command},
    {"opt", "PROGRAM", "run named passes on a program, and print it", make_opt_command},
    {"study", "NAME", "reproduce a performance question", make_study_command},
};

int fail(int exit_status, const absl::Status& error) {
  std::cerr << "weft: " << error.message() << '\n';
  return exit_status;
}

std::string overview() {
  std::string text = "usage: weft COMMAND [FLAG...]\n\n";
  for (const Row& row : kCommands) {
    absl::StrAppendFormat(&text, "  %-22s %s\n", row.name + " " + row.operand, row.summary);
  }
  return text + "\n`weft COMMAND --help` lists a command's flags.\n";
}

bool asks_for_help(const std::string& word) { return word == "--help" || word == "-h"; }

absl::Status validate_operands(const Row& row, std::span<const std::string> operands) {
  const size_t least = row.operand.empty() ? 0 : 1;
  if (operands.size() < least) return invalid("`weft ", row.name, "` needs ", row.operand);
  if (operands.size() > least && !row.operand.ends_with("...")) {
    return invalid("unexpected '", operands[least], "'; a flag is written --name=VALUE");
  }
  return absl::OkStatus();
}

int run_command(const Row& row, std::span<const std::string> words) {
  absl::StatusOr<Options> options = options_from_environment();
  if (!options.ok()) return fail(kMisused, options.status());
  const std::unique_ptr<Command> command = row.make();
  std::vector<Flag> flags = command->flags();
  const std::vector<Flag> shared = option_flags(*options);
  if (std::ranges::any_of(words, asks_for_help)) {
    std::cout << absl::StrFormat("usage: weft %s [FLAG...] %s\n%s\n\n%s\nFor every command:\n%s",
                                 row.name, row.operand, row.summary, describe_flags(flags),
                                 describe_flags(shared));
    if (!command->epilogue().empty()) std::cout << '\n' << command->epilogue();
    return 0;
  }
  flags.insert(flags.end(), shared.begin(), shared.end());
  const absl::StatusOr<std::vector<std::string>> operands = parse_flags(flags, words);
  const absl::Status usage = operands.ok() ? validate_operands(row, *operands) : operands.status();
  if (!usage.ok()) return fail(kMisused, usage);
  command->words.assign(words.begin(), words.end());
  const absl::Status status = command->run(*operands, *options);
  if (!status.ok()) return fail(kRefused, status);
  if (std::cout.flush() && std::fflush(stdout) == 0) return 0;
  return fail(kRefused, invalid("cannot write to standard output: ", std::strerror(errno)));
}

int run(std::span<const std::string> words) {
  if (words.empty() || asks_for_help(words[0]) || words[0] == "help") {
    (words.empty() ? std::cerr : std::cout) << overview();
    return words.empty() ? kMisused : 0;
  }
  std::vector<std::string> names;
  for (const Row& row : kCommands) {
    if (row.name == words[0]) return run_command(row, words.subspan(1));
    names.push_back(row.name);
  }
  return fail(kMisused, invalid("unknown command '", words[0], "'", suggestion(words[0], names)));
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  try {
    return weft::run(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::bad_alloc&) {
    return weft::fail(weft::kRefused, weft::invalid("out of memory"));
  } catch (const std::exception& error) {
    return weft::fail(weft::kRefused, weft::invalid(error.what()));
  }
}
