// The runner of `./dev gpu-bundle`. It needs neither the compiler nor large files: a program's
// large inputs come from a seed, and its results are compared by way of short sketches.
//
//   runner device RUNTIME           names the device
//   runner expect FOLDER PROGRAM    writes what this program gives as the folder's expected results
//   runner check FOLDER             compares the folder's program with them
//   runner time FOLDER SECONDS      prints the median milliseconds of a call

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"

#include "weft/runtime/base/device.h"
#include "weft/runtime/base/element_type.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/io/safetensors.h"
#include "weft/runtime/program/program_file.h"

namespace weft {
namespace {

// The first launches each kernel, the second records a graph, and the third replays it.
constexpr int kWarmUpCalls = 3;

// SplitMix64.
uint64_t scramble(uint64_t x) {
  x = (x + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

Array uniform(const ArrayType& type, double low, double high, uint64_t seed) {
  const Array array = value_or_throw(Array::allocate(type));
  uint64_t counter = seed << 40;
  with_element_type(type.dtype, [&]<typename T>(T) {
    for (T& element : array.elements<T>()) {
      const double value = low + (high - low) * (scramble(counter++) >> 11) * 0x1p-53;
      element = T(std::is_integral_v<T> ? std::floor(value) : value);
    }
  });
  return array;
}

// Sums of the elements with random signs. Two tensors are about as far apart as their sketches.
struct Sketch {
  Sketch() = default;
  explicit Sketch(const Array& array) {
    with_element_type(array.dtype(), [&]<typename T>(T) {
      using Wide = std::conditional_t<std::is_class_v<T>, float, double>;
      for (uint64_t i = 0; const T element : array.elements<T>()) {
        double value;
        if constexpr (ComplexElement<T>) {
          value = element.real() + element.imag();
        } else {
          value = static_cast<Wide>(element);
        }
        const uint64_t bits = scramble(i++);
        if (std::isfinite(value)) {
          sums[bits % sums.size()] += (static_cast<int>(bits >> 63) * 2 - 1) * value;
        } else {
          non_finite += bits * (std::isnan(value) ? 1 : value > 0 ? 3 : 5);
        }
      }
    });
  }

  double distance_to(const Sketch& other) const {
    double squares = non_finite == other.non_finite ? 0 : INFINITY;
    for (size_t i = 0; i < sums.size(); ++i) squares += std::pow(sums[i] - other.sums[i], 2);
    return std::sqrt(squares);
  }
  double norm() const {
    Sketch zero;
    zero.non_finite = non_finite;
    return distance_to(zero);
  }

  std::array<double, 64> sums = {};
  uint64_t non_finite = 0;  // A hash of where they are.
};

struct Expected {
  Sketch sketch;
  double allowed_distance = 0;
};

class Workload {
 public:
  Workload(const std::string& folder, const std::string& program)
      : expected_path_(folder + "/expected.safetensors") {
    StoredFile file = value_or_throw(read_program_file(program));
    StoredEntry& entry = file.entries[value_or_throw(file.index_of(""))];
    executable_ = value_or_throw(Client::of_process().load_entry(
                                     entry, value_or_throw(options_from_environment())))
                      .executable;
    const auto [given, facts] = value_or_throw(read_safetensors(folder + "/inputs.safetensors"));
    state_count_ = std::stoul(facts.at("state"));
    tolerance_ = std::stod(facts.at("tolerance"));
    state_tolerance_ = std::stod(facts.at("state_tolerance"));
    for (const Signature::Argument& argument : executable_->signature().arguments) {
      const size_t i = inputs_.size();
      if (const auto small = given.find(absl::StrCat("arg", i)); small != given.end()) {
        inputs_.push_back(small->second);
      } else {
        const std::span range = given.at(absl::StrCat("range", i)).elements<double>();
        inputs_.push_back(uniform(argument.type, range.front(), range.back(), i));
      }
    }
  }

  // Updated state must also be right for how far it moved.
  void write_expected() const {
    std::vector<Expected> all;
    std::vector<Array> arguments = inputs_;
    for (const Array& result : value_or_throw(executable_->call(arguments))) {
      const Sketch sketch(result);
      double allowed = is_float(result.dtype()) ? tolerance_ * sketch.norm() : 0;
      if (all.size() < state_count_) {
        const double moved = sketch.distance_to(Sketch(inputs_[all.size()]));
        allowed = std::min(allowed, state_tolerance_ * moved);
      }
      all.push_back({sketch, allowed});
    }
    const Array bytes = Array::borrow({u8, {std::ssize(all), sizeof(Expected)}}, all.data());
    throw_if_error(write_safetensors(expected_path_, {{{"sketches", bytes}}}));
  }

  // Returns the largest share of its allowed error that a result has.
  double check() const {
    const Array bytes = value_or_throw(read_safetensors(expected_path_)).arrays.at("sketches");
    const auto* expected = reinterpret_cast<const Expected*>(bytes.data());
    if (bytes.type().byte_size() != executable_->signature().results.size() * sizeof(Expected)) {
      throw Error(expected_path_ + " is not for this program");
    }
    const std::vector<Array> placed = placed_inputs();
    double worst = 0;
    for (int call = 1; call <= kWarmUpCalls; ++call) {
      std::vector<Array> arguments = placed;
      const std::vector<Array> results = value_or_throw(executable_->call(arguments));
      for (size_t i = 0; i < results.size(); ++i) {
        const auto& [sketch, allowed] = expected[i];
        const double error = Sketch(results[i]).distance_to(sketch);
        if (!(error <= allowed)) {
          throw Error(absl::StrFormat("result%d of call %d is off by %.2e, and %.2e is allowed", i,
                                      call, error, allowed));
        }
        if (error > 0) worst = std::max(worst, error / allowed);
      }
    }
    return worst;
  }

  // By the host's clock, with a wait for the device after each call, as the peers are timed.
  double median_milliseconds(double seconds) const {
    using Clock = std::chrono::steady_clock;
    std::vector<Array> arguments = placed_inputs();
    std::vector<double> times;
    double total = 0;
    for (int call = 0; times.size() < 3 || total < 1e3 * seconds; ++call) {
      const Clock::time_point start = Clock::now();
      std::vector<Array> results = value_or_throw(executable_->call(arguments));
      throw_if_error(Client::of_process().wait_for_gpus());
      const std::chrono::duration<double, std::milli> elapsed = Clock::now() - start;
      if (call >= kWarmUpCalls) total += times.emplace_back(elapsed.count());
      std::move(results.begin(), results.begin() + state_count_, arguments.begin());
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

 private:
  std::vector<Array> placed_inputs() const {
    std::vector<Array> placed = inputs_;
    for (Array& array : placed) {
      if (Device* device = executable_->device()) array = value_or_throw(device->copy(array));
    }
    return placed;
  }

  std::string expected_path_;
  std::shared_ptr<Executable> executable_;
  std::vector<Array> inputs_;
  size_t state_count_;  // So many results are the next call's first arguments.
  double tolerance_, state_tolerance_;
};

void run(const std::vector<std::string>& words) {
  const auto is = [&](const char* job, size_t count) {
    return words.size() == count + 1 && words[0] == job;
  };
  const auto bundled = [&] { return Workload(words[1], words[1] + "/program.weft"); };
  if (is("device", 1)) {
    std::cout << value_or_throw(Client::of_process().describe_device({.runtime = words[1]}))
              << '\n';
  } else if (is("expect", 2)) {
    Workload(words[1], words[2]).write_expected();
  } else if (is("check", 1)) {
    std::cout << absl::StrFormat("right, at %.0f%% of the allowed error\n",
                                 100 * bundled().check());
  } else if (is("time", 2)) {
    std::cout << absl::StrFormat("%.4g\n", bundled().median_milliseconds(std::stod(words[2])));
  } else {
    throw Error(
        "usage: runner device RUNTIME | expect FOLDER PROGRAM | check FOLDER | time FOLDER "
        "SECONDS");
  }
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  try {
    weft::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
