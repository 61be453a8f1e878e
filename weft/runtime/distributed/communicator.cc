#include "weft/runtime/distributed/communicator.h"

#include <zlib.h>

#include <algorithm>
#include <chrono>

#include "absl/cleanup/cleanup.h"

#include "weft/runtime/base/float_mode.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/distributed/threads.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<int64_t> operation_count = 0;

auto add_time_to(std::atomic<double>& seconds) {
  return absl::Cleanup([&seconds, start = Clock::now()] {
    seconds += std::chrono::duration<double>(Clock::now() - start).count();
  });
}

}  // namespace

Communicator::Communicator(std::unique_ptr<Transport> transport)
    : transport_(std::move(transport)) {}

Communicator::~Communicator() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  worker_.reset();
}

absl::Status Communicator::start(const CollectiveCall& operation) {
  const Collective& collective = operation.collective;
  if (collective.kind == Collective::Kind::device_index) {
    *static_cast<uint32_t*>(operation.results[0]) = rank();
    return absl::OkStatus();
  }
  if (collective.devices != size()) {
    return invalid("the program has ", std::string(collective.name()), " over ", collective.devices,
                   " ranks, and runs on ", size(), ": start it with mpirun -n ",
                   collective.devices);
  }
  if (operation.is_counted && size() > 1) count_collectives(1);
  const auto timer = add_time_to(seconds_waited_);
  std::unique_lock lock(mutex_);
  if (collective.overlaps && size() > 1 && (worker_ || start_worker())) {
    transport_->is_awaited = false;
    queue_.push_back(operation);
    changed_.notify_all();
    return failure_;
  }
  transport_->is_awaited = true;
  changed_.wait(lock, [&] { return queue_.empty(); });
  return failure_ = execute(operation);
}

absl::Status Communicator::await(size_t in_flight) {
  const auto timer = add_time_to(seconds_waited_);
  std::unique_lock lock(mutex_);
  transport_->is_awaited = true;
  changed_.wait(lock, [&] { return queue_.size() <= in_flight; });
  transport_->is_awaited = queue_.empty();
  return failure_;
}

absl::Status Communicator::finish(absl::Status outcome) {
  outcome.Update(await());
  const std::lock_guard lock(mutex_);
  if (!outcome.ok() && failure_.ok() && size() > 1) {
    transport_->leave(absl::StrCat("failed: ", outcome.message()));
    // A later call meets this midway, so it must not look like a check of its own.
    failure_ = absl::AbortedError(outcome.message());
  }
  return outcome;
}

absl::Status Communicator::execute(const CollectiveCall& operation) {
  if (!failure_.ok()) return failure_;
  const ScopedFloatMode float_mode;
  absl::Status status = transport_->run(operation);
  if (!status.ok()) transport_->leave(absl::StrCat("failed: ", status.message()));
  // Callers take a lack of memory to mean that nothing has been written.
  return absl::IsResourceExhausted(status) ? absl::AbortedError(status.message()) : status;
}

// Without one, an operation runs before start() returns.
bool Communicator::start_worker() {
  absl::StatusOr<Thread> worker = Thread::start([this] { serve(); });
  if (worker.ok()) worker_.emplace(*std::move(worker));
  return worker_.has_value();
}

void Communicator::serve() {
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const CollectiveCall operation = queue_.front();
    lock.unlock();
    const absl::Status status = execute(operation);
    lock.lock();
    failure_ = status;
    queue_.pop_front();
    changed_.notify_all();
  }
}

absl::Status Communicator::run(Collective::Kind kind, const Array& input, const Array& result,
                               std::string_view purpose) {
  void* const tensors[] = {input.data(), result.data()};
  const int64_t fingerprint =
      crc32_z(0, reinterpret_cast<const Bytef*>(purpose.data()), purpose.size());
  return start({{.kind = kind, .devices = size(), .fingerprint = fingerprint},
                {&input.type(), 1},
                tensors,
                tensors + 1});
}

absl::StatusOr<std::vector<std::string>> Communicator::gather(const std::string& text,
                                                              std::string_view purpose) {
  const int64_t length = text.size();
  std::vector<int64_t> lengths(size());
  WEFT_RETURN_IF_ERROR(run(Collective::Kind::all_gather, Array::borrow({i64}, &length),
                           Array::borrow({i64, {size()}}, lengths.data()), purpose));
  const int64_t longest = std::ranges::max(lengths);
  std::string padded = text, all(longest * size(), '\0');
  padded.resize(longest);
  WEFT_RETURN_IF_ERROR(run(Collective::Kind::all_gather,
                           Array::borrow({u8, {longest}}, padded.data()),
                           Array::borrow({u8, {longest * size()}}, all.data()), purpose));
  std::vector<std::string> texts(size());
  for (int i = 0; i < size(); ++i) texts[i] = all.substr(i * longest, lengths[i]);
  return texts;
}

int64_t collectives_run() { return operation_count; }

void count_collectives(int64_t count) {
  if (device_of_thread() == 0) operation_count += count;
}

}  // namespace weft
