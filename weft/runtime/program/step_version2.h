// A step as version 2 of a stored Program holds it: with the fields of every kind.

#pragma once

#include "weft/runtime/program/matmul.h"

namespace weft {

struct StepVersion2 {
  enum class Kind : uint8_t {
    kernel,
    copy,
    loop,
    conditional,
    print,
    check,
    matmul,
    collective,
    await,
    custom
  };

  struct Info {
    std::string name, result, scope;
    bool backward;
    int64_t flops, bytes;
    std::string matmul;
  };

  // Nothing if it is of no known kind.
  std::optional<Step::Action> action() const;

  Kind kind;
  int first_slot, read_slots, written_slots;
  std::string text;
  int64_t tasks;
  std::vector<ArrayType> types;
  std::vector<std::vector<Step>> bodies;
  Info info;
  Collective collective;
  int in_flight;
  int64_t block_threads, shared_bytes, trips;
  Matmul matmul;
};

inline std::optional<Step::Action> StepVersion2::action() const {
  switch (kind) {
    case Kind::kernel:
      return Step::Kernel{text, tasks, {}, block_threads, shared_bytes};
    case Kind::copy:
      return Step::Copy{};
    case Kind::loop:
      return Step::Loop{text, trips};
    case Kind::conditional:
      return Step::Conditional{text};
    case Kind::print:
      return Step::Call{Step::Call::kPrint, {{"format", text}}, types, /*has_effect=*/true};
    case Kind::check: {
      Step::Call check{Step::Call::kCheck, {{"format", text}}, types, /*has_effect=*/true};
      check.types.insert(check.types.begin(), ArrayType{boolean});
      return check;
    }
    case Kind::matmul:
      return matmul.to_call();
    case Kind::collective:
      return Step::Communicate{collective, types};
    case Kind::await:
      return Step::Await{in_flight};
    case Kind::custom:
      return Step::Call{.name = text, .types = types};
  }
  return std::nullopt;
}

}  // namespace weft
