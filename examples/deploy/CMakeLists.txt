cmake_minimum_required(VERSION 3.25)
project(weft_deploy LANGUAGES CXX)

if(NOT TARGET weft::runtime)
  find_package(weft REQUIRED)
endif()

add_executable(export_gpt export_gpt.cc)
target_link_libraries(export_gpt PRIVATE weft::weft)

# These link no compiler.
foreach(name generate_text time_calls)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE weft::runtime)
endforeach()
