#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <iostream>
#include <new>

#include "absl/strings/str_format.h"

#include "tools/commands/command.h"
#include "tools/commands/program.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

constexpr int kRefused = 1;
constexpr int kMisused = 2;

struct Row {
  std::string name;
  std::string operand;  // "" for none, "FILE" for one, "FILE..." for one or more.
  std::string summary;
  std::unique_ptr<Command> (*make)();
  std::vector<std::string> examples;  // What follows the command's name.
};

const Row kCommands[] = {
    {"train",
     "",
     "train or fine-tune a language model or a ViT",
     make_train_command,
     {"--model=gpt-tiny --data=book.txt --checkpoint=book",
      "--model=vit-s --data=synthetic --steps=20 --profile",
      "--weights=HuggingFaceTB/SmolLM2-135M-Instruct --lora=8 --data=book.txt --checkpoint=book",
      "--weights=google/vit-base-patch16-224 --data=photos --checkpoint=tuned"}},
    {"generate",
     "",
     "continue texts with a GPT-2, Llama or Qwen",
     make_generate_command,
     {"--weights=book --prompt='Once upon' --tokens=200",
      "--weights=openai-community/gpt2 --prompt='The loom' --temperature=0",
      "--weights=HuggingFaceTB/SmolLM2-135M-Instruct --dtype=int8 --prompt=Wool --prompt=Silk"}},
    {"classify",
     "IMAGE...",
     "label images with a ViT",
     make_classify_command,
     {"--weights=google/vit-base-patch16-224 cat.jpg dog.png",
      "--weights=tuned --top=1 --json boot.png"}},
    {"export",
     "",
     "write a trained model as a Hugging Face folder",
     make_export_command,
     {"--weights=tuned --output=tuned-hf"}},
    {"run",
     "PROGRAM",
     "call a StableHLO program or a .weft file",
     make_run_command,
     {"step.mlir --inputs=inputs.safetensors --output=results.safetensors",
      "step.mlir --inputs=w.npy,x.npy --dump_to=dump", "step.mlir --check",
      "model.weft --entry=decode --inputs=inputs.safetensors"}},
    {"bench",
     "PROGRAM",
     "time a StableHLO program or a .weft file",
     make_bench_command,
     {"step.mlir --feed_back=1 --json", "step.mlir --profile --dump_to=dump",
      "step.mlir --compare=runtime --out=reports"}},
    {"explain",
     "PROGRAM",
     "say which of a program's lines are slow, and why",
     make_explain_command,
     {"step.mlir", "step.mlir --inputs=inputs.safetensors --output=report.html",
      "model.weft --entry=decode --json"}},
    {"compile",
     "PROGRAM...",
     "write a .weft file, which runs without the compiler",
     make_compile_command,
     {"step.mlir --output=step.weft",
      "prefill.mlir decode.mlir --target=x86-64-v3 --output=model.weft",
      "model.weft --output=here.weft"}},
    {"opt",
     "PROGRAM",
     "run named passes on a program, and print it",
     make_opt_command,
     {"step.mlir --passes=inline,simplify", "model.weft --entry=decode --locations"}},
    {"study",
     "NAME",
     "reproduce a performance question",
     make_study_command,
     {"loop-runtime --out=reports", "optimizer --size=128 --seconds=1"}},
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
  return text + "\n`weft COMMAND --help` gives a command's examples and flags.\n";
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

std::string help_of(const Row& row, Command& command, Options options) {
  std::string text = absl::StrFormat("usage: weft %s [FLAG...] %s\n%s\n\nExamples:\n", row.name,
                                     row.operand, row.summary);
  for (const std::string& example : row.examples) {
    absl::StrAppend(&text, "  weft ", row.name, " ", example, "\n");
  }
  absl::StrAppend(&text, "\nFlags:\n", describe_flags(command.flags()), "\nFor every command:\n",
                  describe_flags(option_flags(options)));
  return command.epilogue().empty() ? text : text + "\n" + command.epilogue();
}

int run_command(const Row& row, std::span<const std::string> words) {
  absl::StatusOr<Options> options = options_from_environment();
  if (!options.ok()) return fail(kMisused, options.status());
  const std::unique_ptr<Command> command = row.make();
  std::vector<Flag> flags = command->flags();
  const std::vector<Flag> shared = option_flags(*options);
  if (std::ranges::any_of(words, asks_for_help)) {
    std::cout << help_of(row, *command, *options);
    return 0;
  }
  flags.insert(flags.end(), shared.begin(), shared.end());
  const absl::StatusOr<std::vector<std::string>> operands = parse_flags(flags, words);
  const absl::Status usage = operands.ok() ? validate_operands(row, *operands) : operands.status();
  if (!usage.ok()) return fail(kMisused, usage);
  command->words.assign(words.begin(), words.end());
  absl::Status status = prepare_options(*options);
  if (status.ok()) status = command->run(*operands, *options);
  if (!status.ok()) return fail(kRefused, status);
  if (std::cout.flush() && std::fflush(stdout) == 0) return 0;
  return fail(kRefused, invalid("cannot write to standard output: ", std::strerror(errno)));
}

int run(std::span<const std::string> words) {
  if (words.size() == 2 && words[0] == "help") return run(std::vector<std::string>{words[1], "-h"});
  if (words.size() == 1 && words[0] == "--version") {
    std::cout << "weft " WEFT_VERSION "\n";
    return 0;
  }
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
