#include "python/plugin/tiers.h"

#include <condition_variable>
#include <deque>

#include "weft/backends/driver/cheap_options.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread.h"

namespace weft::pjrt {
namespace {

using Clock = std::chrono::steady_clock;

// About what a small program takes to compile. A call counts for no less than its dispatch.
constexpr int64_t kCreditNanoseconds = 4'000'000, kLeastCallNanoseconds = kCreditNanoseconds / 64;

// JAX keeps the programs that are in use, so this cache serves only functions that are made anew.
Compiler& compiler() {
  static auto& instance = *new Compiler(/*max_bytes=*/32 << 20);
  return instance;
}

class Optimizer {
 public:
  static Optimizer& instance() {
    static auto& optimizer = *new Optimizer;
    return optimizer;
  }

  void add(std::weak_ptr<TieredProgram> program) {
    const std::lock_guard lock(mutex_);
    if (is_stopped_) return;
    waiting_.push_back(std::move(program));
    if (!is_running() && Thread::start_detached([this] { drain(); }).ok())
      running_in_ = fork_depth();
  }

  // LLVM may not be at work while the process exits.
  void stop() {
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    waiting_.clear();
    ended_.wait(lock, [&] { return !is_running(); });
  }

 private:
  // A child of fork lacks the thread.
  bool is_running() const { return running_in_ == fork_depth(); }

  void drain() {
    std::unique_lock lock(mutex_);
    for (; !waiting_.empty(); lock.lock()) {
      const std::shared_ptr<TieredProgram> program = waiting_.front().lock();
      waiting_.pop_front();
      lock.unlock();
      if (program) program->optimize();
    }
    running_in_.reset();
    ended_.notify_all();
  }

  Mutex mutex_;
  std::condition_variable_any ended_;
  std::deque<std::weak_ptr<TieredProgram>> waiting_;
  std::optional<int> running_in_;
  bool is_stopped_ = false;
};

}  // namespace

absl::StatusOr<std::shared_ptr<TieredProgram>> TieredProgram::compile(Source& source,
                                                                      std::string text,
                                                                      const Options& options) {
  auto program = std::make_shared<TieredProgram>();
  WEFT_ASSIGN_OR_RETURN(const mlir::ModuleOp module, source.module());
  const std::optional<Options> cheap = cheap_options(module, options);
  if (cheap) program->best_ = compiler().find(source, options);
  if (program->best() != nullptr) return program;
  WEFT_ASSIGN_OR_RETURN(const auto found,
                        compiler().find_or_compile(source, cheap.value_or(options)));
  program->best_ = found.executable;
  if (cheap) {
    program->text_ = std::move(text);
    program->options_ = options;
    program->credit_ = kCreditNanoseconds;
  }
  return program;
}

absl::StatusOr<std::vector<Array>> TieredProgram::call(const Executable& executable,
                                                       std::span<Array> arguments) {
  if (credit_.load(std::memory_order_relaxed) <= 0) return executable.call(arguments);
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<Array>> results = executable.call(arguments);
  const int64_t cost = std::max<int64_t>((Clock::now() - start).count(), kLeastCallNanoseconds);
  if (const int64_t before = credit_.fetch_sub(cost); before > 0 && before <= cost)
    Optimizer::instance().add(weak_from_this());
  return results;
}

// If it fails, as for lack of memory, the cheap form serves on.
void TieredProgram::optimize() {
  try {
    Source source(std::move(text_), kProgramName);
    const auto found = compiler().find_or_compile(source, options_);
    if (found.ok()) best_ = found->executable;
  } catch (const std::exception&) {
    return;
  }
}

extern "C" void weft_disconnect() { Optimizer::instance().stop(); }

}  // namespace weft::pjrt
