# Each example checks its own result, so each is also a test.
set(perplexity_arguments
  ${PROJECT_SOURCE_DIR}/tests/models/data/llama ${PROJECT_SOURCE_DIR}/LICENSE)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE weft::weft)
  # The work is done in the code that weft generates.
  target_compile_options(example_${name} PRIVATE $<$<CONFIG:Release>:-O0>)
  add_test(NAME example_${name} COMMAND example_${name} ${${name}_arguments})
endforeach()

add_subdirectory(deploy)
# tests/package builds this against the installed package. Here it is only known to the linter.
add_subdirectory(plugin EXCLUDE_FROM_ALL)
