// Lists an entry point's tensors, and times its loading and its calls, on zeros. On a program that
// does next to nothing, such as add.mlir, this measures the overhead of a call.
//
//   time_calls FILE.weft [ENTRY]

#include <weft/runtime.h>

#include <algorithm>
#include <chrono>
#include <iostream>

using namespace weft;

namespace {

template <typename F>
double microseconds(F work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

void print(const char* role, const TensorInfo& tensor) {
  std::cout << role << tensor.name << ": " << name_of(tensor.dtype) << '[';
  for (size_t d = 0; d < tensor.shape.size(); ++d) std::cout << (d ? ", " : "") << tensor.shape[d];
  std::cout << "]\n";
}

void time_calls(const std::string& path, const std::string& name) {
  std::optional<EntryPoint> entry;
  const double loading = microseconds([&] { entry = CompiledProgram::load(path).entry(name); });

  std::vector<std::vector<std::byte>> memory;
  std::vector<InputBuffer> inputs;
  std::vector<OutputBuffer> outputs;
  for (const TensorInfo& input : entry->inputs()) {
    print("input  ", input);
    inputs.emplace_back(memory.emplace_back(input.bytes()).data(), input.bytes(), input.dtype);
  }
  for (const TensorInfo& output : entry->outputs()) {
    print("output ", output);
    auto& bytes = output.updates ? memory[*output.updates] : memory.emplace_back(output.bytes());
    outputs.emplace_back(bytes.data(), output.bytes(), output.dtype);
  }

  // Calls are timed in batches, since reading the clock takes as long as a small one.
  int64_t batch = 1;
  const auto time_batch = [&] {
    return microseconds([&] {
      for (int64_t i = 0; i < batch; ++i) (*entry)(inputs, outputs);
    });
  };
  while (time_batch() < 10'000) batch *= 2;
  std::vector<double> times(21);
  std::ranges::generate(times, time_batch);
  std::ranges::sort(times);
  std::cout << "load " << loading / 1e3 << " ms\ncall " << times[times.size() / 2] / batch
            << " us, the median of " << times.size() << " batches of " << batch << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) {
    std::cerr << "usage: time_calls FILE.weft [ENTRY]\n";
    return 2;
  }
  time_calls(argv[1], argc == 3 ? argv[2] : "");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
