# The Python package, laid out in build/python as the wheel installs it. One library holds the
# compiler, the runtime, the commands and the plug-in, with MLIR and LLVM linked statically.

# Neither Debian nor jaxlib has PJRT's header.
weft_from_pypi(WEFT_PJRT_INCLUDE_DIR tensorflow-cpu 2.21.0 tensorflow/include/xla/pjrt/c)
find_path(WEFT_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

weft_library(pjrt PUBLIC weft_backends PRIVATE nlohmann_json::nlohmann_json)
weft_use_mlir(weft_pjrt)
target_include_directories(weft_pjrt SYSTEM PRIVATE ${WEFT_PJRT_INCLUDE_DIR})
target_compile_definitions(weft_pjrt PRIVATE WEFT_VERSION="${PROJECT_VERSION}")

set(package ${PROJECT_BINARY_DIR}/python)
add_library(weft_jax SHARED)
weft_product(weft_jax weft_runtime weft_gpu_simulator weft_ir weft_passes weft_backends weft_core
             weft_optim weft_tokenizer weft_models weft_tools weft_main weft_pjrt)
# Debian's CMake targets for these would bring in the shared LLVM.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
target_link_libraries(weft_jax PRIVATE ${archives} zstd)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/plugin/exports.map)
target_link_options(weft_jax PRIVATE
  LINKER:--version-script=${exports},--gc-sections,--as-needed,--no-undefined,--build-id,--strip-all)
set_target_properties(weft_jax PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})

# Its main() is the library's.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_executable(weft_launcher ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
target_link_libraries(weft_launcher PRIVATE weft_jax)
set_target_properties(weft_launcher PROPERTIES OUTPUT_NAME weft)

set_target_properties(weft_jax weft_launcher PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package}/weft/native RUNTIME_OUTPUT_DIRECTORY ${package}/weft/native
  INSTALL_RPATH "$ORIGIN")
set_target_properties(weft_jax PROPERTIES BUILD_RPATH ${WEFT_NUMERICS_DIR})
add_dependencies(weft_jax ${WEFT_FFT_LIBRARIES})
# Unlike a RUNPATH, an RPATH also finds the libraries that those libraries need.
target_link_options(weft_jax PRIVATE LINKER:--disable-new-dtags)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} weft/*.py jax_plugins/*.py)
foreach(module IN LISTS modules)
  configure_file(${module} ${package}/${module} COPYONLY)
endforeach()

if(SKBUILD)
  # The wheel brings every library but those that any Linux has.
  install(TARGETS weft_jax weft_launcher RUNTIME_DEPENDENCY_SET needed
          LIBRARY DESTINATION weft/native RUNTIME DESTINATION weft/native)
  install(RUNTIME_DEPENDENCY_SET needed DESTINATION weft/native
          PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|z|gcc_s|stdc\\+\\+)\\.so")
  weft_install_numerics(weft/native weft/licenses)
  foreach(part libabsl-dev libhwy-dev libpcre2-dev libprotozero-dev libutf8proc-dev libzstd-dev
               llvm-22-dev nlohmann-json3-dev)
    install(FILES /usr/share/doc/${part}/copyright DESTINATION weft/licenses RENAME ${part} OPTIONAL)
  endforeach()
endif()
