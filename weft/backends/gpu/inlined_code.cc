#include "weft/backends/gpu/inlined_code.h"

#include <bit>
#include <numeric>

#include "weft/backends/gpu/team.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {
namespace {

using mlir::Operation;
using mlir::Value;

// One thread takes this many elements in about the time that a block loses at its barrier. With
// many lanes the GPU is busy either way, and threads that never wait do better still.
constexpr int64_t kThreadBreadth = 16, kLaneBreadth = 64, kManyLanes = 1024;
// A thread's stack is set aside for every thread that the GPU can hold.
constexpr int64_t kMaxStackBytes = 2 << 10;
constexpr int64_t kMaxRegisterBytes = 256;
constexpr int64_t kMaxSharedBufferBytes = 32 << 10;
// One block takes about as long for this much as a graph takes to start a kernel.
constexpr int64_t kMaxBlockWork = kParallelWork / 2;
// Small blocks spread a few hundred lanes over many multiprocessors.
constexpr int64_t kLaneThreads = 64;
constexpr int64_t kMaxThreads = 256;

// The most elements that any one op could share between threads.
int64_t breadth_of(Operation* root) {
  int64_t breadth = 1;
  root->walk([&](Operation* op) {
    if (!isa<ir::CopyOp>(op) && !op->hasAttr(kStageAttribute)) return;
    Value widest = op->getResult(0);
    if (isa<stablehlo::ReduceOp>(op)) widest = op->getOperand(0);
    if (isa<stablehlo::DynamicUpdateSliceOp>(op)) widest = op->getOperand(1);
    if (isa<stablehlo::ScatterOp>(op)) widest = op->getOperands().back();
    auto dot = dyn_cast<stablehlo::DotGeneralOp>(op);
    breadth = std::max(breadth, element_count(widest) * (dot ? MatmulLayout(dot).k : 1));
  });
  return breadth;
}

bool suits_one_block(ir::FusionOp fusion) {
  return llvm::all_of(stages_of(fusion), [](const Stage& stage) {
    return stage.kind != StageKind::large_matmul && stage.kind != StageKind::attention &&
           stage.work < kMaxBlockWork;
  });
}

int alignment_of(int64_t offset) { return std::gcd(offset, kBufferAlignment); }

}  // namespace

class InlinedCode::Emitter final : FlowEmitter {
 public:
  Emitter(CodeBuilder& b, const InlinedCode& code, const Thread& thread, Value block_memory)
      : FlowEmitter(b), code_(code), thread_(thread), block_memory_(block_memory) {}

  void emit_loop() {
    for (auto [slot, id] : llvm::enumerate(code_.buffer_ids()))
      homes_[id] = {thread_.buffer(slot), kBufferAlignment};
    run(code_.root_->getResults(), [&] { emit(code_.root_); });
  }

  void emit_lanes() {
    ir::LanesOp lanes = code_.lanes_;
    mlir::Region& body = code_.root_->getRegion(0);
    const auto widen = [&](Value x) { return b_.convert(x, b_.integer_type(64)); };
    Value lane = widen(thread_.block());
    if (is_alone()) lane = b_.add(b_.mul(lane, code_.launch_.threads), widen(thread_.id()));
    b_.if_else(b_.compare(lane, Relation::lt, lanes.count()), {}, [&] {
      for (int id : code_.buffer_ids()) {
        const Buffer& buffer = code_.buffers_->buffers[id];
        if (code_.is_temporary(buffer)) continue;
        const auto [slot, stride] = LanesSlot(lanes, buffer);
        homes_[id] = {b_.advance(thread_.buffer(slot), b_.integer_type(8), b_.mul(lane, stride)),
                      alignment_of(stride)};
      }
      run(ir::returned_by(body), [&] { emit(body); });
      return Values();
    });
  }

 private:
  bool is_alone() const { return code_.team_size_ == 1; }

  void wait_for_team() {
    if (!is_alone()) thread_.barrier();
  }

  void run(mlir::ValueRange results, llvm::function_ref<void()> body) {
    for (int id : code_.buffer_ids()) {
      const auto offset = code_.offsets_.find(id);
      if (offset == code_.offsets_.end()) {
        pointers_[id] = homes_.at(id);
        continue;
      }
      const int64_t bytes = code_.buffers_->buffers[id].bytes;
      pointers_[id] = {is_alone() ? b_.allocate_on_stack(bytes)
                                  : b_.advance(block_memory_, b_.integer_type(8), offset->second),
                       alignment_of(offset->second)};
      if (homes_.contains(id)) copy(pointers_[id], homes_[id], bytes);
    }
    wait_for_team();
    body();
    for (Value result : results) {
      const int id = code_.buffers_->buffer_of(result);
      if (code_.offsets_.contains(id)) copy(homes_.at(id), pointers_[id], byte_size(result));
    }
  }

  void copy(Pointer to, Pointer from, int64_t bytes) {
    if (bytes == 0) return;
    const int64_t unit = std::gcd(std::gcd(bytes, 4), std::min(to.alignment, from.alignment));
    const mlir::Type type = b_.integer_type(8 * unit);
    LoopNest nest(b_, LoopNest::Scalars::narrow_if_possible);
    const int64_t size = code_.team_size_;
    const Team team(nest, thread_, is_alone() ? 0 : nest.variable(thread_.id(), {0, size - 1}),
                    size);
    team.distribute(bytes / unit, [&](const IndexExpr& i) {
      const Value count = nest.value_of(i);
      b_.store(b_.load(b_.advance(from.address, type, count), type),
               b_.advance(to.address, type, count));
    });
  }

  Pointer pointer_of(Value tensor) const { return pointers_.at(code_.buffers_->buffer_of(tensor)); }

  void emit_kernel(ir::FusionOp fusion) override {
    KernelArguments arguments{.block_memory = block_memory_};
    for (Value operand : fusion->getOperands()) arguments.buffers.push_back(pointer_of(operand));
    for (Value result : fusion->getResults()) arguments.buffers.push_back(pointer_of(result));
    gpu::emit_kernel(b_, thread_, code_.kernels_.at(fusion), arguments);
    wait_for_team();
  }

  void emit_copy(Value to, Value from) override {
    copy(pointer_of(to), pointer_of(from), byte_size(to));
    wait_for_team();
  }

  // What follows may overwrite it, so all threads must have read it first.
  Value load_selector(Value tensor, int bits) override {
    const Value selector = b_.load(pointer_of(tensor).address, b_.integer_type(bits));
    wait_for_team();
    return selector;
  }

  const InlinedCode& code_;
  const Thread& thread_;
  Value block_memory_;
  llvm::DenseMap<int, Pointer> homes_, pointers_;
};

InlinedCode::InlinedCode(Operation* root, ir::LanesOp lanes, const BufferPlan& buffers)
    : root_(root), lanes_(lanes), buffers_(&buffers), contents_(root, buffers) {}

void InlinedCode::plan(const Options& options) {
  const int64_t calls = lanes_ ? lanes_.count() : 1, breadth = breadth_of(root_);
  const int64_t temporary_bytes = lanes_ ? buffers_->arena_bytes : 0;
  const bool is_alone = breadth <= (calls < kManyLanes ? kThreadBreadth : kLaneBreadth) &&
                        temporary_bytes <= kMaxStackBytes;
  if (!is_alone)
    team_size_ = std::clamp<int64_t>(std::bit_ceil<uint64_t>(breadth / 4), kWarpSize, kMaxThreads);

  int64_t kernel_bytes = 0;
  for (ir::FusionOp fusion : contents_.kernels) {
    const auto planned = kernels_.try_emplace(fusion, fusion, options, team_size_).first;
    kernel_bytes = std::max(kernel_bytes, planned->second.launch.block_bytes);
  }
  int64_t end = kernel_bytes + llvm::alignTo(temporary_bytes, kBufferAlignment);
  for (int id : buffer_ids()) {
    const Buffer& buffer = buffers_->buffers[id];
    if (is_temporary(buffer)) {
      offsets_[id] = kernel_bytes + buffer.position;
    } else if (is_alone ? buffer.bytes <= kMaxRegisterBytes
                        : end + buffer.bytes <= kMaxSharedBufferBytes) {
      offsets_[id] = std::exchange(end, end + llvm::alignTo(buffer.bytes, kBufferAlignment));
    }
  }
  const int64_t threads = is_alone ? std::min(calls, kLaneThreads) : team_size_;
  launch_ = is_alone ? Launch{llvm::divideCeilSigned(calls, threads), threads}
                     : Launch{calls, threads, end};
}

std::optional<InlinedCode> InlinedCode::of_loop(stablehlo::WhileOp loop, const BufferPlan& buffers,
                                                const Options& options) {
  InlinedCode code(loop, nullptr, buffers);
  if (!code.contents_.can_be_inlined || code.buffer_ids().size() >= kMaxSlots ||
      !llvm::all_of(code.contents_.kernels, suits_one_block)) {
    return std::nullopt;
  }
  code.plan(options);
  return code;
}

InlinedCode InlinedCode::of_lanes(ir::LanesOp lanes, const BufferPlan& buffers,
                                  const Options& options) {
  InlinedCode code(lanes.function(), lanes, buffers);
  code.plan(options);
  return code;
}

void InlinedCode::emit(CodeBuilder& b, const Thread& thread, Value block_memory) const {
  Emitter emitter(b, *this, thread, block_memory);
  if (lanes_) return emitter.emit_lanes();
  emitter.emit_loop();
}

}  // namespace weft::gpu
