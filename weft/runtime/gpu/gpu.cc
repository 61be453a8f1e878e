#include "weft/runtime/gpu/gpu.h"

#include <cstdlib>

#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

constexpr int kLeastComputeCapability = 80;

absl::StatusOr<const Libraries*> libraries_of(bool simulated) {
  static constexpr Libraries kNvidia{cuda::load_driver, cuda::load_blas, nccl::load_library};
  if (!simulated) return &kNvidia;
  if (&weft_gpu_simulator != nullptr) return &weft_gpu_simulator;
  return invalid("the simulated GPU is not part of weft::runtime; link weft::weft to run gpu-sim");
}

}  // namespace

Block::Block(Gpu& gpu, cuda::Address address, int64_t bytes)
    : DeviceMemory(&gpu), gpu_(gpu), address_(address), bytes_(bytes) {}

Block::~Block() { gpu_.allocator().free(address_, bytes_); }

absl::Status Block::read(std::span<std::byte> destination) const {
  const Gpu::Turn turn(gpu_);
  return gpu_.read(destination, address_);
}

// The caller's own context, if it has one, comes back afterwards.
Gpu::Turn::Turn(Gpu& gpu) : gpu_(gpu), lock_(gpu.mutex_) { gpu.driver_.context_push(gpu.context_); }

Gpu::Turn::~Turn() {
  cuda::Context* popped = nullptr;
  gpu_.driver_.context_pop(&popped);
}

Gpu::Gpu(const cuda::Driver& driver, cuda::Context* context, cuda::Stream* stream)
    : driver_(driver),
      context_(context),
      stream_(stream),
      allocator_(driver, stream),
      staging_(driver, stream) {}

absl::StatusOr<int> Gpu::count(bool simulated) {
  WEFT_ASSIGN_OR_RETURN(const Libraries* libraries, libraries_of(simulated));
  WEFT_ASSIGN_OR_RETURN(const cuda::Driver* driver, libraries->driver());
  int count = 0;
  WEFT_RETURN_IF_ERROR(driver->check(driver->device_get_count(&count), "starting"));
  return count;
}

absl::StatusOr<std::unique_ptr<Gpu>> Gpu::open(bool simulated, int ordinal) {
  WEFT_ASSIGN_OR_RETURN(const int count, Gpu::count(simulated));
  const Libraries* libraries = *libraries_of(simulated);
  const cuda::Driver* driver = *libraries->driver();
  const auto check = [&](cuda::Result result) { return driver->check(result, "starting"); };
  int device = 0, major = 0, minor = 0, shared_bytes = 0;
  char name[256] = {};
  if (ordinal >= count) {
    return absl::UnavailableError(
        absl::StrCat(ordinal + 1, " GPUs are needed, and this machine has ", count));
  }
  WEFT_RETURN_IF_ERROR(check(driver->device_get(&device, ordinal)));
  WEFT_RETURN_IF_ERROR(check(driver->device_get_name(name, sizeof name - 1, device)));
  using enum cuda::DeviceAttribute;
  WEFT_RETURN_IF_ERROR(check(driver->device_get_attribute(&major, capability_major, device)));
  WEFT_RETURN_IF_ERROR(check(driver->device_get_attribute(&minor, capability_minor, device)));
  WEFT_RETURN_IF_ERROR(check(driver->device_get_attribute(
      &shared_bytes, cuda::DeviceAttribute::most_shared_bytes, device)));
  const int capability = 10 * major + minor;
  if (capability < kLeastComputeCapability) {
    return absl::UnavailableError(absl::StrCat("the ", name, " is sm_", capability,
                                               ", and weft needs sm_", kLeastComputeCapability,
                                               " or later"));
  }
  cuda::Context* context = nullptr;
  cuda::Stream* stream = nullptr;
  WEFT_RETURN_IF_ERROR(check(driver->primary_context_retain(&context, device)));
  WEFT_RETURN_IF_ERROR(check(driver->context_push(context)));
  const absl::Status created = check(driver->stream_create(&stream, cuda::kStreamNonBlocking));
  WEFT_RETURN_IF_ERROR(check(driver->context_pop(&context)));
  WEFT_RETURN_IF_ERROR(created);
  std::unique_ptr<Gpu> gpu(new Gpu(*driver, context, stream));
  gpu->libraries_ = libraries;
  gpu->name_ = name;
  gpu->is_simulated_ = simulated;
  gpu->compute_capability_ = capability;
  gpu->most_shared_bytes_ = shared_bytes;
  return gpu;
}

// cuBLASLt obeys this variable, whatever precision a program asks for.
std::string Gpu::description() const {
  const char* tf32 = std::getenv("NVIDIA_TF32_OVERRIDE");
  return absl::StrCat(name_, is_simulated_ ? ", whose times say nothing of a real one" : "",
                      "; NVIDIA_TF32_OVERRIDE", tf32 ? "=" : " is not set", tf32 ? tf32 : "");
}

absl::StatusOr<Array> Gpu::allocate(ArrayType type) {
  WEFT_RETURN_IF_ERROR(validate_shape(type.shape));
  const Turn turn(*this);
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Block> block, allocate_block(type.byte_size()));
  return Array::on_device(std::move(type), std::move(block));
}

absl::StatusOr<Array> Gpu::copy(const Array& array) {
  if (!block_of(array)) WEFT_RETURN_IF_ERROR(array.fetch());
  const Turn turn(*this);
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Block> block, allocate_block(array.type().byte_size()));
  WEFT_RETURN_IF_ERROR(write(block->address(), array));
  return Array::on_device(array.type(), std::move(block));
}

absl::Status Gpu::wait() {
  const Turn turn(*this);
  WEFT_RETURN_IF_ERROR(driver_.check(driver_.stream_synchronize(stream_), "running a program"));
  return failure();
}

void Gpu::fail(const absl::Status& cause) {
  const std::lock_guard lock(failure_mutex_);
  // Not as exhaustion, which would tell a caller that its arguments are untouched.
  failure_.Update(absl::AbortedError(cause.message()));
}

absl::Status Gpu::failure() const {
  const std::lock_guard lock(failure_mutex_);
  return failure_;
}

absl::StatusOr<double> Gpu::time(const std::function<absl::Status()>& enqueue) {
  const auto check = [&](cuda::Result result) { return driver_.check(result, "timing a program"); };
  const Turn turn(*this);
  WEFT_ASSIGN_OR_RETURN(const cuda::Owned<cuda::Event> start, create_event());
  WEFT_ASSIGN_OR_RETURN(const cuda::Owned<cuda::Event> end, create_event());
  // With the GPU idle, the time that the host takes to start the work counts too.
  WEFT_RETURN_IF_ERROR(wait());
  WEFT_RETURN_IF_ERROR(check(driver_.event_record(start.get(), stream_)));
  WEFT_RETURN_IF_ERROR(enqueue());
  WEFT_RETURN_IF_ERROR(check(driver_.event_record(end.get(), stream_)));
  WEFT_RETURN_IF_ERROR(wait());
  float milliseconds = 0;
  WEFT_RETURN_IF_ERROR(check(driver_.event_elapsed_time(&milliseconds, start.get(), end.get())));
  return milliseconds;
}

std::shared_ptr<Block> Gpu::block_of(const Array& array) const {
  return std::static_pointer_cast<Block>(array.memory_on(this));
}

absl::StatusOr<std::shared_ptr<Block>> Gpu::allocate_block(int64_t bytes) {
  WEFT_ASSIGN_OR_RETURN(const cuda::Address address, allocator_.allocate(bytes));
  return std::make_shared<Block>(*this, address, bytes);
}

absl::StatusOr<std::shared_ptr<Block>> Gpu::bring(const Array& array) {
  if (std::shared_ptr<Block> block = block_of(array)) return block;
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Block> block, allocate_block(array.type().byte_size()));
  WEFT_RETURN_IF_ERROR(write(block->address(), array));
  array.remember(block);
  return block;
}

absl::Status Gpu::write(cuda::Address destination, const Array& array) {
  const size_t bytes = array.type().byte_size();
  if (const auto block = block_of(array)) return copy(destination, block->address(), bytes);
  WEFT_RETURN_IF_ERROR(array.fetch());
  return staging_.upload(destination, {array.data(), bytes});
}

absl::Status Gpu::copy(cuda::Address destination, cuda::Address source, int64_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  return driver_.check(driver_.copy_on_device(destination, source, bytes, stream_), "copying");
}

absl::Status Gpu::read(std::span<std::byte> destination, cuda::Address source) {
  WEFT_RETURN_IF_ERROR(staging_.download(destination, source));
  return failure();
}

absl::StatusOr<cuda::Address> Gpu::arena(int64_t bytes) {
  if (arena_ == nullptr || arena_->bytes() < bytes) {
    arena_.reset();  // So that a GPU need not hold both.
    WEFT_ASSIGN_OR_RETURN(arena_, allocate_block(bytes));
  }
  return arena_->address();
}

absl::StatusOr<cuda::Owned<cuda::Event>> Gpu::create_event(unsigned flags) {
  cuda::Event* event = nullptr;
  WEFT_RETURN_IF_ERROR(driver_.check(driver_.event_create(&event, flags), "creating an event"));
  return cuda::Owned(event, driver_.event_destroy);
}

absl::StatusOr<cuda::Stream*> Gpu::create_stream() {
  cuda::Stream* stream = nullptr;
  WEFT_RETURN_IF_ERROR(
      driver_.check(driver_.stream_create(&stream, cuda::kStreamNonBlocking), "creating a stream"));
  return stream;
}

absl::StatusOr<cuda::Stream*> Gpu::capture_stream(size_t depth) {
  while (capture_streams_.size() <= depth) {
    WEFT_ASSIGN_OR_RETURN(cuda::Stream* const stream, create_stream());
    capture_streams_.push_back(stream);
  }
  return capture_streams_[depth];
}

absl::StatusOr<std::pair<const cuda::Blas*, cuda::BlasHandle*>> Gpu::blas() {
  WEFT_ASSIGN_OR_RETURN(const cuda::Blas* blas, libraries_->blas());
  if (blas_handle_ == nullptr) {
    WEFT_RETURN_IF_ERROR(blas->check(blas->create(&blas_handle_), "starting"));
  }
  return std::pair(blas, blas_handle_);
}

}  // namespace weft::gpu
