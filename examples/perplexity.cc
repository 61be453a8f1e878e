// How well a model of the Llama family predicts a text, with its weights in f32 and in 8 bits.
//
//   example_perplexity HuggingFaceTB/SmolLM2-135M-Instruct book.txt

#include <weft/weft.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <sstream>

using namespace weft;

namespace {

double perplexity(const models::LlamaModel& model, const std::string& text) {
  const auto loss = jit([&](const Tensor& window) {
    const Tensor inputs = window[{kNewAxis, Slice(0, -1)}], labels = window[{kNewAxis, Slice(1)}];
    return nn::mean_cross_entropy(llama(model.config, model.float_params(), inputs), labels);
  });
  const std::vector<int32_t> tokens = model.tokenizer.encode(text);
  const int64_t size = std::min<int64_t>({512, model.config.context, std::ssize(tokens)});
  if (size < 2) throw Error("the text needs two tokens or more");
  const int64_t windows = std::ssize(tokens) / size;
  double total = 0;
  for (int64_t i = 0; i < windows; ++i)
    total += loss(tensor(std::span(tokens).subspan(i * size, size))).item<double>();
  return std::exp(total / windows);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: example_perplexity MODEL TEXT_FILE");
  std::ostringstream text;
  if (!(text << std::ifstream(argv[2]).rdbuf())) throw Error("the text cannot be read");
  const double wide = perplexity(models::load_llama_model(argv[1]), text.str());
  const double narrow = perplexity(models::load_llama_model(argv[1], {.dtype = i8}), text.str());
  std::cout << "f32 " << wide << ", int8 " << narrow << '\n';
  return std::abs(narrow / wide - 1) < 0.01 ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
