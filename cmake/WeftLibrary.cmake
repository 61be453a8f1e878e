# weft_library(<name> [PUBLIC <library>...] [PRIVATE <library>...])
#
# Makes the sources in and below the current folder the library weft_<name>.
function(weft_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(weft_${name} STATIC ${sources})
  target_include_directories(weft_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(weft_${name} ${ARGN})
endfunction()

# weft_take_sources(<library> <regular expression> <variable>): takes those out of the library.
function(weft_take_sources library pattern taken)
  get_target_property(kept ${library} SOURCES)
  set(matching ${kept})
  list(FILTER kept EXCLUDE REGEX ${pattern})
  list(FILTER matching INCLUDE REGEX ${pattern})
  set_target_properties(${library} PROPERTIES SOURCES "${kept}")
  set(${taken} ${matching} PARENT_SCOPE)
endfunction()

# MLIR's headers take most of the build's time, so they are parsed once. Code that builds IR
# spends its own time inside libMLIR, and gains nothing from more than -O1.
set(WEFT_IR_OPTIMIZATION $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${WEFT_SANITIZE}>>>:-O1> CACHE INTERNAL "")
add_library(weft_mlir_headers OBJECT ${PROJECT_SOURCE_DIR}/cmake/mlir_headers.cc)
target_link_libraries(weft_mlir_headers PRIVATE weft_mlir)
target_compile_options(weft_mlir_headers PRIVATE ${WEFT_IR_OPTIMIZATION})
target_precompile_headers(weft_mlir_headers PRIVATE
  <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_join.h>
  <llvm/ADT/TypeSwitch.h> <mlir/Dialect/Func/IR/FuncOps.h> <mlir/IR/Builders.h>
  <mlir/IR/BuiltinOps.h> <mlir/IR/IRMapping.h> <mlir/IR/ImplicitLocOpBuilder.h>
  <mlir/IR/Matchers.h> <mlir/IR/OpImplementation.h> <mlir/IR/PatternMatch.h> <mlir/Pass/Pass.h>)

function(weft_use_mlir target)
  target_link_libraries(${target} PRIVATE weft_mlir)
  target_compile_options(${target} PRIVATE ${WEFT_IR_OPTIMIZATION})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)  # Its -fPIE would not match the precompiled header.
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_options(${target} PRIVATE -fPIC)
  endif()
  target_precompile_headers(${target} REUSE_FROM weft_mlir_headers)
endfunction()

# weft_precompile(<target> <header>...): for a target that does not use MLIR's precompiled headers.
function(weft_precompile target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <filesystem> <functional> <map> <mutex> <span> <thread> <vector>
    <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_format.h>
    <absl/strings/str_join.h> ${ARGN})
endfunction()

# weft_test(<folder> <library>...): one GoogleTest program from the *_test.cc files in tests/<folder>
# and the helpers beside them.
function(weft_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} test_environment GTest::gmock
                        GTest::gtest_main)
  target_include_directories(${folder}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${folder}_test PRIVATE $<$<CONFIG:Release>:-O0>)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
