#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

#include "tools/commands/command.h"
#include "tools/study/studies.h"
#include "weft/core/jit.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

struct KnownStudy {
  const char* name;
  const char* question;
  const char* size_means;
  int64_t size, largest_size;
  void (*run)(study::Study&, int64_t size);
};

constexpr int64_t kSizeStep = 16;
constexpr KnownStudy kStudies[] = {
    {"loop-runtime", "Was it the interpreter, or the kernel's code?", "the volume's side", 128, 512,
     study::loop_runtime},
    {"optimizer", "Why is AdamW slow on a small ViT, and why does a larger batch hide it?",
     "the ViT's width", 256, 512, study::optimizer},
    {"gpt2", "Where does a GPT-2 step go?", "the model's width, where 768 is GPT-2's", 256, 768,
     study::gpt2},
    {"fair-bench", "What makes a comparison of frameworks unfair?", "the model's width", 256, 1024,
     study::fair_bench},
    {"sharded-while", "Why is a batched while loop so much slower sharded than under pmap?",
     "the lanes of the larger problem", 4096, 65536, study::sharded_while},
};

class StudyCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"out", &out_, "folder for NAME.json and NAME.html; without it, only the table is printed"},
        {"size", &size_, "of the problem, a multiple of 16; 0 is the study's own"},
        {"seconds", &seconds_, "keep timing each comparison for this long"},
    };
  }

  std::string epilogue() const override {
    std::string text = "Studies:\n";
    for (const KnownStudy& known : kStudies) {
      absl::StrAppendFormat(&text, "  %-22s %s\n%25s--size is %s (%d)\n", known.name,
                            known.question, "", known.size_means, known.size);
    }
    return text;
  }

  absl::Status run(std::span<const std::string> operands, const Options& options) override {
    WEFT_RETURN_IF_ERROR(validate_options(options));
    std::vector<std::string> names;
    for (const KnownStudy& known : kStudies) {
      if (known.name == operands[0]) return run(known, options);
      names.emplace_back(known.name);
    }
    return invalid("the study '", operands[0], "' is none of ", absl::StrJoin(names, ", "),
                   suggestion(operands[0], names));
  }

 private:
  absl::Status run(const KnownStudy& known, Options options) const {
    const int64_t size = size_ > 0 ? size_ : known.size;
    if (size % kSizeStep != 0 || size > known.largest_size) {
      return invalid("--size takes a multiple of ", kSizeStep, " up to ", known.largest_size,
                     ", not ", size);
    }
    if (!out_.empty()) study::make_report_folder(out_);
    options.cache = false;  // Or a second run would not measure what the first did.
    set_default_options(options);
    study::Study study(known.name, known.question, options, seconds_);
    study.describe("size", absl::StrCat(size, ", ", known.size_means));
    known.run(study, size);
    std::cout << study.to_text() << std::flush;
    if (!out_.empty()) study.save(out_);
    return absl::OkStatus();
  }

  std::string out_;
  int64_t size_ = 0;
  double seconds_ = 2;
};

}  // namespace

std::unique_ptr<Command> make_study_command() { return std::make_unique<StudyCommand>(); }

}  // namespace weft
