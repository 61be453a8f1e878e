// One GPU, real or simulated, with what all of its programs share.

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "weft/runtime/base/device.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/gpu/allocator.h"
#include "weft/runtime/gpu/libraries.h"
#include "weft/runtime/gpu/staging.h"

namespace weft {
class Communicator;
}

namespace weft::gpu {

class Clique;
class Gpu;

// Memory from a GPU's allocator.
class Block final : public DeviceMemory {
 public:
  Block(Gpu& gpu, cuda::Address address, int64_t bytes);
  ~Block() override;
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  cuda::Address address() const { return address_; }
  int64_t bytes() const { return bytes_; }
  absl::Status read(std::span<std::byte> destination) const override;

 private:
  Gpu& gpu_;
  cuda::Address address_;
  int64_t bytes_;
};

// Its work is queued on one stream, in the order in which threads take their turns.
class Gpu final : public Device {
 public:
  // While it lives, no other thread uses the GPU, and its context is current. Turns may nest.
  class Turn {
   public:
    explicit Turn(Gpu& gpu);
    ~Turn();

   private:
    Gpu& gpu_;
    std::lock_guard<RecursiveMutex> lock_;
  };

  // It must live as long as the process.
  static absl::StatusOr<std::unique_ptr<Gpu>> open(bool simulated, int ordinal);
  static absl::StatusOr<int> count(bool simulated);

  std::string description() const override;
  absl::StatusOr<Array> allocate(ArrayType type) override;
  absl::StatusOr<Array> copy(const Array& array) override;
  absl::Status wait() override;
  absl::StatusOr<double> time(const std::function<absl::Status()>& enqueue) override;

  const std::string& name() const { return name_; }
  bool is_simulated() const { return is_simulated_; }
  int compute_capability() const { return compute_capability_; }
  int64_t most_shared_bytes() const { return most_shared_bytes_; }  // Of a block.
  const Libraries& libraries() const { return *libraries_; }
  const cuda::Driver& driver() const { return driver_; }
  cuda::Context* context() const { return context_; }
  cuda::Stream* stream() const { return stream_; }

  // Null if the array's elements are not here.
  std::shared_ptr<Block> block_of(const Array& array) const;

  // For work that was cut short, which leaves its results unwritten: every later wait fails.
  void fail(const absl::Status& cause);
  absl::Status failure() const;

  // The rest needs a Turn.

  absl::StatusOr<std::shared_ptr<Block>> allocate_block(int64_t bytes);
  // Uploads the elements unless they are here, where they then stay if they are not borrowed.
  absl::StatusOr<std::shared_ptr<Block>> bring(const Array& array);
  // Puts the elements at `destination`, from wherever they are.
  absl::Status write(cuda::Address destination, const Array& array);
  absl::Status copy(cuda::Address destination, cuda::Address source, int64_t bytes);
  absl::Status read(std::span<std::byte> destination, cuda::Address source);
  // The temporaries of whichever program runs. It moves when it has to grow.
  absl::StatusOr<cuda::Address> arena(int64_t bytes);
  absl::StatusOr<cuda::Owned<cuda::Event>> create_event(unsigned flags = 0);
  absl::StatusOr<cuda::Stream*> create_stream();
  // For recording graphs, one for each level of nesting. Nothing runs on them.
  absl::StatusOr<cuda::Stream*> capture_stream(size_t depth);
  // cuBLASLt is loaded for the first matmul, since it weighs half a gigabyte.
  absl::StatusOr<std::pair<const cuda::Blas*, cuda::BlasHandle*>> blas();
  std::shared_ptr<Clique>& clique_with(const Communicator& ranks) { return cliques_[&ranks]; }
  Staging& staging() { return staging_; }
  Allocator& allocator() { return allocator_; }

 private:
  Gpu(const cuda::Driver& driver, cuda::Context* context, cuda::Stream* stream);

  const cuda::Driver& driver_;
  cuda::Context* context_;
  cuda::Stream* stream_;
  const Libraries* libraries_ = nullptr;
  std::string name_;
  bool is_simulated_ = false;
  int compute_capability_ = 0, most_shared_bytes_ = 0;

  mutable Mutex failure_mutex_;
  absl::Status failure_;

  RecursiveMutex mutex_;
  Allocator allocator_;
  Staging staging_;
  std::shared_ptr<Block> arena_;
  std::vector<cuda::Stream*> capture_streams_;
  cuda::BlasHandle* blas_handle_ = nullptr;
  std::map<const Communicator*, std::shared_ptr<Clique>> cliques_;
};

}  // namespace weft::gpu
