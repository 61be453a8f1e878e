# What users get: two shared libraries, made of the folders' objects, and the weft program. They are
# shared so that a program and its plug-ins see one copy of weft. Tests link the folders themselves.

# weft_product(<target> <library>...): gives the target the objects of these libraries, and links what
# they link, apart from each other.
function(weft_product target)
  foreach(part IN LISTS ARGN)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${part}>)
    get_target_property(libraries ${part} LINK_LIBRARIES)
    list(FILTER libraries EXCLUDE REGEX "^weft_|^::@")
    target_link_libraries(${target} PRIVATE ${libraries})
  endforeach()
endfunction()

# weft_shared_library(<name> <file name>): the target weft::<name>.
function(weft_shared_library name file)
  set(target weft_shared_${name})
  add_library(${target} SHARED)
  add_library(weft::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file} EXPORT_NAME ${name} LINKER_LANGUAGE CXX
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Calls within a library skip the dynamic linker's table.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions LINKER:--build-id)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
endfunction()

weft_shared_library(runtime weft_runtime)
weft_product(weft_shared_runtime weft_runtime weft_tokenizer)
set_target_properties(weft_shared_runtime PROPERTIES
  BUILD_RPATH ${WEFT_NUMERICS_DIR} INSTALL_RPATH "$ORIGIN/weft")

weft_shared_library(weft weft)
weft_product(weft_shared_weft
  weft_gpu_simulator weft_ir weft_passes weft_backends weft_core weft_optim weft_models)
target_link_libraries(weft_shared_weft PUBLIC weft::runtime PRIVATE weft_mlir ${WEFT_ABSEIL})
# No op changes its operands, so a discarded result is a mistake, and a warning is easily missed.
set(refuse_discards -Werror=unused-result $<$<CXX_COMPILER_ID:Clang>:-Werror=unused-value>)
target_compile_options(weft_shared_weft INTERFACE
  "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:WEFT_ALLOW_UNUSED_RESULTS>>>:${refuse_discards}>")
# Keeps the compiler in a program that only loads files, in case one must be compiled again.
target_link_options(weft_shared_weft INTERFACE LINKER:--undefined=weft_recompiler)

# For code that includes weft/plugin.h. It names this build's MLIR, since no other would do.
add_library(weft_plugin INTERFACE)
add_library(weft::plugin ALIAS weft_plugin)
set_target_properties(weft_plugin PROPERTIES EXPORT_NAME plugin)
get_target_property(mlir_library MLIR LOCATION)
get_target_property(llvm_library LLVM LOCATION)
target_link_libraries(weft_plugin INTERFACE weft::weft ${mlir_library} ${llvm_library})
target_include_directories(weft_plugin SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

add_executable(weft_program)
set_target_properties(weft_program PROPERTIES OUTPUT_NAME weft LINKER_LANGUAGE CXX)
weft_product(weft_program weft_tools weft_main)
target_link_libraries(weft_program PRIVATE weft::weft weft_mlir ${WEFT_ABSEIL})
