// Continues a text with what export_gpt wrote, always by the likeliest token. It links only
// weft::runtime.
//
//   generate_text FOLDER 'The loom' [TOKENS]

#include <weft/runtime.h>

#include <algorithm>
#include <iostream>

using namespace weft;

namespace {

// One text, whose keys and values stay in this object's memory from call to call.
class Session {
 public:
  explicit Session(const CompiledProgram& program)
      : prefill_(program.entry("prefill")), decode_(program.entry("decode")) {
    for (const TensorInfo& output : decode_.outputs()) {
      (output.name == "logits" ? logits_ : cache_.emplace_back()).resize(output.size());
    }
  }

  // The cache's tensors are [1, capacity, heads, head width].
  int64_t capacity() const { return decode_.outputs().front().shape[1]; }

  // Appends the tokens, and gives the logits of the next.
  std::span<const float> extend(std::span<const int32_t> tokens) {
    const int64_t chunk = prefill_.inputs()[cache_.size()].size();
    while (!tokens.empty()) {
      const bool is_chunk = tokens.size() > 1 && position_ + chunk <= capacity();
      std::vector<int32_t> piece(is_chunk ? chunk : 1);
      const int32_t count = std::min(tokens.size(), piece.size()), last = count - 1;
      std::copy_n(tokens.begin(), count, piece.begin());

      // The cache is both an input and an output, so it is updated in place.
      std::vector<InputBuffer> inputs(cache_.begin(), cache_.end());
      std::vector<OutputBuffer> outputs(cache_.begin(), cache_.end());
      inputs.insert(inputs.end(), {piece, &position_, &last});
      outputs.emplace_back(logits_);
      (is_chunk ? prefill_ : decode_)(inputs, outputs);

      position_ += count;
      tokens = tokens.subspan(count);
    }
    return logits_;
  }

 private:
  EntryPoint prefill_, decode_;
  std::vector<std::vector<float>> cache_;
  std::vector<float> logits_;
  int32_t position_ = 0;
};

void generate(const std::string& folder, const std::string& prompt, int64_t count) {
  CompiledProgram program = CompiledProgram::load(folder + "/gpt.weft");
  program.bind(folder + "/weights.safetensors");
  const std::string& json = program.metadata().at("tokenizer");
  const auto tokenizer = json.empty() ? models::Tokenizer() : models::Tokenizer::from_json(json);

  Session session(program);
  std::vector<int32_t> tokens = tokenizer.encode(prompt);
  if (tokens.empty()) throw Error("the prompt is empty");
  // The last token is never fed back.
  if (count - 1 > session.capacity() - std::ssize(tokens)) {
    throw Error("the model was exported for " + std::to_string(session.capacity()) +
                " tokens, and the prompt has " + std::to_string(tokens.size()) + " of them");
  }
  std::cout << prompt << std::flush;
  for (int64_t i = 0; i < count; ++i) {
    std::span<const float> logits = session.extend(tokens);
    logits = logits.first(std::min(std::ssize(logits), tokenizer.size()));
    tokens = {static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin())};
    if (tokens[0] == tokenizer.end_of_text()) break;
    std::cout << tokenizer.decode(tokens) << std::flush;
  }
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const int64_t count = argc == 4 ? std::atoll(argv[3]) : 20;
  if (argc < 3 || argc > 4 || count < 1) {
    std::cerr << "usage: generate_text FOLDER PROMPT [TOKENS]\n";
    return 2;
  }
  generate(argv[1], argv[2], count);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
