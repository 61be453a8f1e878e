#include "weft/backends/emit/odd_vectors.h"

#include <bit>

#include "llvm/ADT/MapVector.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

namespace weft {
namespace {

using llvm::Instruction;
using llvm::PHINode;
using llvm::Value;

unsigned lanes_of(const Value* value) {
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return type ? type->getNumElements() : 1;
}

Value* pad(llvm::IRBuilder<>& b, Value* value) {
  const unsigned lanes = lanes_of(value);
  return b.CreateShuffleVector(value,
                               llvm::createSequentialMask(0, lanes, std::bit_ceil(lanes) - lanes));
}

bool crosses_blocks(const llvm::Use& use) {
  const auto* from = llvm::cast<Instruction>(use.get());
  const auto* to = llvm::cast<Instruction>(use.getUser());
  return llvm::isa<PHINode>(from) || llvm::isa<PHINode>(to) || from->getParent() != to->getParent();
}

}  // namespace

void pad_odd_vectors(llvm::Function& function) {
  llvm::MapVector<Value*, Value*> padded;
  for (Instruction& op : llvm::instructions(function)) {
    if (std::has_single_bit(lanes_of(&op))) continue;
    if (llvm::isa<PHINode>(op) || llvm::any_of(op.uses(), crosses_blocks)) padded[&op] = nullptr;
  }

  llvm::IRBuilder<> b(function.getContext());
  llvm::SmallVector<PHINode*> phis;
  for (auto& [value, twin] : padded) {
    if (auto* phi = llvm::dyn_cast<PHINode>(value)) {
      b.SetInsertPoint(phi);
      twin = b.CreatePHI(
          llvm::FixedVectorType::get(phi->getType()->getScalarType(), std::bit_ceil(lanes_of(phi))),
          phi->getNumIncomingValues());
      phis.push_back(phi);
    } else {
      b.SetInsertPoint(llvm::cast<Instruction>(value)->getNextNode());
      twin = pad(b, value);
    }
  }

  for (PHINode* phi : phis) {
    for (auto [value, block] : llvm::zip(phi->incoming_values(), phi->blocks())) {
      b.SetInsertPoint(block->getTerminator());
      Value* twin = padded.lookup(value);
      llvm::cast<PHINode>(padded[phi])->addIncoming(twin ? twin : pad(b, value), block);
    }
    phi->dropAllReferences();
  }

  for (auto [value, twin] : padded) {
    for (llvm::Use& use : llvm::make_early_inc_range(value->uses())) {
      if (!crosses_blocks(use)) continue;
      b.SetInsertPoint(llvm::cast<Instruction>(use.getUser()));
      use.set(b.CreateShuffleVector(twin, llvm::createSequentialMask(0, lanes_of(value), 0)));
    }
  }
  for (PHINode* phi : phis) phi->eraseFromParent();
}

}  // namespace weft
