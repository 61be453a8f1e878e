find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)

weft_library(models
  PUBLIC weft_core weft_optim weft_tokenizer
  PRIVATE nlohmann_json::nlohmann_json ${STB_LIBRARY})

# The tokenizer needs no tensors, and ships with the runtime.
get_target_property(sources weft_models SOURCES)
list(FILTER sources EXCLUDE REGEX "/tokenizer\\.cc$")
set_target_properties(weft_models PROPERTIES SOURCES "${sources}")
add_library(weft_tokenizer STATIC tokenizer.cc)
target_include_directories(weft_tokenizer PUBLIC ${PROJECT_BINARY_DIR}/include/models)
target_link_libraries(weft_tokenizer
  PUBLIC weft_runtime
  PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY})
