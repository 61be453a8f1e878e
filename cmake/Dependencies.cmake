find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
# Highway's own CMake package asks for its test library too.
find_library(WEFT_VQSORT hwy_contrib REQUIRED)
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)

set(WEFT_ABSEIL absl::status absl::statusor absl::strings absl::str_format absl::flat_hash_map)

add_library(weft_mlir INTERFACE)
target_include_directories(weft_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(weft_mlir INTERFACE MLIR LLVM)
