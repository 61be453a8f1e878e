find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
# Only its headers: the library is loaded by the first image.
find_path(GRAPHICSMAGICK_INCLUDE_DIR magick/api.h PATH_SUFFIXES GraphicsMagick REQUIRED)

weft_library(models
  PUBLIC weft_core weft_optim weft_tokenizer
  PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
weft_precompile(weft_models <nlohmann/json.hpp>)
target_include_directories(weft_models SYSTEM PRIVATE ${GRAPHICSMAGICK_INCLUDE_DIR})

# The tokenizer needs no tensors, and ships with the runtime.
weft_take_sources(weft_models "/(tokenizer[a-z_]*|added_tokens|bpe|pattern|words)\\.cc$" sources)
add_library(weft_tokenizer STATIC ${sources})
target_link_libraries(weft_tokenizer
  PUBLIC weft_runtime
  PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
weft_precompile(weft_tokenizer <nlohmann/json.hpp>)
