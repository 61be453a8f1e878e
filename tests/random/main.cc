// Runs random programs in every way that weft can, and compares the results with the reference's.
// A failure is shrunk and saved, ready for `weft run --check`.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <iostream>
#include <set>

#include "absl/strings/str_split.h"

#include "tests/random/test_case.h"
#include "weft/backends/backend.h"
#include "weft/backends/driver/check.h"
#include "weft/backends/driver/compiler.h"
#include "weft/ir/import/context.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/io/safetensors.h"

namespace weft::random_programs {
namespace {

absl::StatusOr<std::vector<Array>> copies_of(std::span<const Array> arrays) {
  std::vector<Array> copies;
  for (const Array& array : arrays) {
    WEFT_ASSIGN_OR_RETURN(copies.emplace_back(), Array::copy_of(array.type(), array.data()));
  }
  return copies;
}

absl::Status compare(const char* what, std::span<const Array> actual, std::span<const Array> wanted,
                     llvm::function_ref<Tolerance(size_t)> tolerance) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i].data() == nullptr) continue;  // It was donated.
    if (const auto found = difference(actual[i], wanted[i], tolerance(i))) {
      return invalid(what, i, " ", *found);
    }
  }
  return absl::OkStatus();
}

// Each argument along some dimension, so that their splits meet in every way.
void shard_arguments(mlir::func::FuncOp main, int devices) {
  ir::Builder b(&main.front().front());
  for (mlir::BlockArgument x : main.getArguments()) {
    if (ir::rank_of(x) == 0) continue;
    const int dim = (x.getArgNumber() / 2 + main.getNumResults()) % ir::rank_of(x);
    const mlir::Value split = sdy::constrain(b, x, devices, dim);
    x.replaceAllUsesExcept(split, split.getDefiningOp());
  }
}

// The program goes through text, which tests the printer and the parser too. On the reference
// runtime it is expanded first.
absl::Status check(const TestCase& test, std::span<const Array> wanted, const Options& options) {
  WEFT_ASSIGN_OR_RETURN(ir::OwningModule module, ir::parse_program(test.main().getContext(),
                                                                   ir::to_text(test.module.get())));
  if (options.runtime == "reference") {
    WEFT_RETURN_IF_ERROR(PassRunner{options}.run(*module, {{"differentiate", "batch", "expand"}}));
  }
  if (options.devices > 1) shard_arguments(*ir::main_function(*module), options.devices);
  WEFT_ASSIGN_OR_RETURN(const auto executable, compile(*module, options));
  const mlir::OperandRange returned = ir::returned_by(test.main().getBody());
  const auto allowed = [&](size_t i) { return Tolerance{test.tolerances.at(returned[i])}; };
  const auto exact = [](size_t) { return Tolerance{}; };
  std::vector<Array> first;
  for (bool again : {false, true}) {
    WEFT_ASSIGN_OR_RETURN(std::vector<Array> arguments, copies_of(test.arguments));
    WEFT_ASSIGN_OR_RETURN(const std::vector<Array> results, executable->call(arguments));
    for (const Array& result : results) WEFT_RETURN_IF_ERROR(result.fetch());
    WEFT_RETURN_IF_ERROR(compare("after the call, arg", arguments, test.arguments, exact));
    WEFT_RETURN_IF_ERROR(again ? compare("in a second call, result", results, first, exact)
                               : compare("result", results, wanted, allowed));
    first = results;
  }
  return absl::OkStatus();
}

// Ends the process if it takes too long.
absl::Status check_all(const TestCase& test, std::span<const Options> settings) {
  constexpr unsigned kTimeLimit = 60;
  alarm(kTimeLimit);
  WEFT_ASSIGN_OR_RETURN(const std::vector<Array> wanted, expected_results(test));
  for (const Options& options : settings) WEFT_RETURN_IF_ERROR(check(test, wanted, options));
  return absl::OkStatus();
}

// Runs `work` in a child process, which a crash or a hang may end.
bool succeeds(llvm::function_ref<absl::Status()> work, bool explains = false) {
  std::cout.flush();
  const pid_t child = fork();
  if (child < 0) throw Error(absl::StrCat("cannot fork: ", std::strerror(errno)));
  if (child == 0) {
    if (!explains) close(STDERR_FILENO);
    const absl::Status status = work();
    if (!status.ok()) std::cerr << "  " << status.message() << '\n';
    _exit(!status.ok());
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (explains && WIFSIGNALED(status)) std::cerr << "  " << strsignal(WTERMSIG(status)) << '\n';
  return status == 0;
}

// Compiling is what takes the time, and the runtimes share their kernels. So a program meets each
// runtime once, and successive programs take fusion, thread counts and guard pages in turn.
// WEFT_FLAGS sets the rest.
std::vector<Options> settings_for(uint64_t seed, const std::set<std::string>& only) {
  std::vector<Options> settings{{.runtime = "reference"}};
  for (const std::string& runtime : backend_names()) {
    if (runtime == "reference" || (runtime == "gpu" && !only.contains("gpu"))) continue;
    Options& options = settings.emplace_back(value_or_throw(options_from_environment()));
    options.runtime = runtime;
    options.fusion = seed % 4 != 0;
    options.threads = 1 + seed % 3;
    options.guard_buffers = seed % 5 < 2;
    options.cache = false;
    ++seed;
  }
  std::erase_if(settings, [&](const Options& options) {
    return !only.empty() && !only.contains(options.runtime);
  });
  return settings;
}

absl::Status save(const TestCase& test, const std::string& stem) {
  std::filesystem::create_directories(std::filesystem::path(stem).parent_path());
  Safetensors inputs;
  for (auto [i, array] : llvm::enumerate(test.arguments))
    inputs.arrays[absl::StrCat("arg", i)] = array;
  WEFT_RETURN_IF_ERROR(write_safetensors(stem + ".safetensors", inputs));
  return write_file(stem + ".mlir", ir::to_text(test.module.get()));
}

// Shrinks and saves a program that has failed.
void report(int64_t seed, std::span<const Options> settings, const std::string& folder) {
  const auto context = ir::make_context();
  TestCase test = generate(context.get(), seed);
  if (const absl::Status valid = ir::verify(*test.module); !valid.ok()) {
    throw Error(absl::StrCat("seed ", seed, " makes an invalid program: ", valid.message()));
  }
  const auto fails = [](const TestCase& test, const Options& options, bool explains = false) {
    return !succeeds([&] { return check_all(test, {&options, 1}); }, explains);
  };
  const auto culprit = llvm::find_if(settings, [&](const Options& o) { return fails(test, o); });
  if (culprit == settings.end()) {
    std::cout << "seed " << seed << " failed after other programs, but not by itself\n";
    return;
  }
  test = shrink(std::move(test), [&](const TestCase& smaller) { return fails(smaller, *culprit); });
  const std::string stem = absl::StrCat(folder, "/", seed);
  throw_if_error(save(test, stem));
  std::cout << "seed " << seed << ": weft run " << stem << ".mlir --inputs=" << stem
            << ".safetensors " << describe_setting(*culprit) << '\n';
  fails(test, *culprit, /*explains=*/true);
}

// Child processes write to it too.
int64_t& shared_counter(int64_t start) {
  void* memory =
      mmap(nullptr, sizeof start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw Error(absl::StrCat("cannot map memory: ", std::strerror(errno)));
  return *new (memory) int64_t(start);
}

int run(std::span<const std::string> words) {
  int64_t first_seed = 0, count = 100, max_failures = 10;
  bool save_all = false;
  std::string runtime, folder = "random-failures";
  const Flag flags[] = {{"seed", &first_seed, "of the first program"},
                        {"count", &count, "how many programs to run"},
                        {"runtime", &runtime, "test only these, with commas between them"},
                        {"max_failures", &max_failures, "stop after this many"},
                        {"save_all", &save_all, "save each program, failing or not"},
                        {"out", &folder, "where to save failures"}};
  if (const auto rest = parse_flags(flags, words); !rest.ok() || !rest->empty()) {
    std::cerr << rest.status().message() << '\n' << describe_flags(flags);
    return 2;
  }
  const std::set<std::string> only = absl::StrSplit(runtime, ',', absl::SkipEmpty());
  for (const std::string& name : only) value_or_throw(find_backend(name));
  // One child runs programs until one fails, since a new one spends long paging LLVM in.
  int64_t& seed = shared_counter(first_seed);
  const auto run_the_rest = [&] {
    const int cores = available_cores();
    for (; seed < first_seed + count; ++seed) {
      // Each thread that compiles sets up a code generator of its own.
      limit_cores(seed % 7 == 0 ? cores : 1);
      const auto context = ir::make_context();
      const TestCase test = generate(context.get(), seed);
      if (save_all) WEFT_RETURN_IF_ERROR(save(test, absl::StrCat(folder, "/", seed)));
      WEFT_RETURN_IF_ERROR(check_all(test, settings_for(seed, only)));
    }
    return absl::OkStatus();
  };
  int64_t failures = 0;
  for (; failures < max_failures && !succeeds(run_the_rest, /*explains=*/true); ++seed) {
    ++failures;
    report(seed, settings_for(seed, only), folder);
  }
  std::cout << failures << " of " << seed - first_seed << " programs failed\n";
  return failures > 0;
}

}  // namespace
}  // namespace weft::random_programs

int main(int argc, char** argv) {
  try {
    return weft::random_programs::run(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
