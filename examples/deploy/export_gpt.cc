// Compiles a GPT for generate_text, which runs it without the compiler.
//
//   WEFT_FLAGS=--target=x86-64-v3 export_gpt openai-community/gpt2 FOLDER [CAPACITY]

#include <weft/weft.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

using namespace weft;

namespace {

// A prompt is fed in padded chunks of this many tokens.
constexpr int64_t kChunk = 32;

void export_gpt(const std::string& name, const std::string& folder, int64_t capacity) {
  models::TextModel model = models::load_text_model(name);
  model.params.transformer = nn::with_scan(model.params.transformer, false);
  const models::GptConfig& config = model.config;
  capacity = std::min(capacity, config.context);

  const auto extend = jit([&](const models::GptParams& params, nn::KeyValueCache cache,
                              Tensor tokens, Tensor position, Tensor last) {
    const Tensor logits = models::gpt(config, params, tokens, cache, position, last);
    return std::pair(std::move(cache), logits);
  });
  // The cache is a temporary, so it is donated, and the program updates it in place.
  const auto entry = [&](const std::string& entry_name, int64_t tokens) {
    const Tensor index = zeros({}, i32);
    return extend.entry({.name = entry_name,
                         .arguments = {"params", "cache", "tokens", "position", "last"},
                         .results = {"cache", "logits"}},
                        model.params, nn::init_cache(config.transformer, 1, capacity),
                        zeros({1, tokens}, i32), index, index);
  };

  std::filesystem::create_directories(folder);
  save_program(folder + "/gpt.weft",
               {entry("prefill", std::min(kChunk, capacity)), entry("decode", 1)},
               {{"tokenizer", model.tokenizer.to_json()}});
  models::save_model(folder + "/weights.safetensors", model);
}

}  // namespace

int main(int argc, char** argv) try {
  const int64_t capacity = argc == 4 ? std::atoll(argv[3]) : 256;
  if (argc < 3 || argc > 4 || capacity < 1) {
    std::cerr << "usage: export_gpt MODEL FOLDER [CAPACITY]\n"
                 "CAPACITY bounds the tokens of a prompt and its continuation together (256).\n";
    return 2;
  }
  export_gpt(argv[1], argv[2], capacity);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
