find_package(ZLIB REQUIRED)

weft_library(runtime
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::flat_hash_map
         Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB ${DNNL_LIBRARY})
target_include_directories(weft_runtime SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
