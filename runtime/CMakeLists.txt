weft_library(runtime
  PUBLIC ${WEFT_ABSEIL} Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB ${CMAKE_DL_LIBS})
