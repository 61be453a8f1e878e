find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)

weft_library(models
  PUBLIC weft_core weft_optim
  PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} ${STB_LIBRARY})
