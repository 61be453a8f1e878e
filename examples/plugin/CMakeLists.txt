cmake_minimum_required(VERSION 3.25)
project(weft_example_plugin LANGUAGES CXX)

if(NOT TARGET weft::plugin)
  find_package(weft REQUIRED)
endif()

add_library(example_plugin MODULE plugin.cc lambert_w.cc stable_softplus.cc tape.cc)
target_link_libraries(example_plugin PRIVATE weft::plugin)

# It knows the plug-in's kernel only by name.
add_executable(fit_with_kernel fit_with_kernel.cc)
target_link_libraries(fit_with_kernel PRIVATE weft::weft)
