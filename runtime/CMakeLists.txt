weft_library(runtime
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::flat_hash_map
         Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)
