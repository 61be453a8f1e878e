# The commands are a library, so that tests can reach their parts.
weft_library(tools PUBLIC weft_backends PRIVATE absl::time nlohmann_json::nlohmann_json)
weft_take_sources(weft_tools "/main\\.cc$" programs)
target_link_libraries(weft_tools PUBLIC weft_models ZLIB::ZLIB)
weft_precompile(weft_tools <nlohmann/json.hpp>)

add_executable(weft_gpu_runner race/gpu/main.cc)
target_link_libraries(weft_gpu_runner PRIVATE weft_gpu_simulator)

add_library(weft_main OBJECT main.cc)
target_compile_definitions(weft_main PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_main PRIVATE weft_tools)
