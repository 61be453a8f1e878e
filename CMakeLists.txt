cmake_minimum_required(VERSION 3.25)
# LLVM's CMake package runs C checks.
project(weft VERSION 0.1.0 LANGUAGES C CXX)

option(WEFT_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_INSTALL "Make the rules that install and package weft" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_WERROR "Treat warnings as errors" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_SANITIZE "Build with AddressSanitizer and UBSan, and build the fuzzers" OFF)
option(WEFT_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Dependencies)
include(WeftLibrary)

# A folder may use those before it, and none after.
foreach(folder runtime ir passes backends core optim models tools)
  add_subdirectory(${folder})
endforeach()

include(Products)
if(WEFT_INSTALL)
  include(Package)
endif()

if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
