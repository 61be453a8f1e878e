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

add_subdirectory(weft)
add_subdirectory(tools)
include(Products)
if(WEFT_INSTALL)
  include(Package)
endif()

if(WEFT_BUILD_TESTS)
  add_custom_target(layers ALL
    COMMAND ${CMAKE_COMMAND} -P cmake/Layers.cmake WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
