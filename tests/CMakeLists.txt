find_package(GTest REQUIRED)
add_library(test_environment OBJECT environment.cc)
target_include_directories(test_environment PRIVATE ${PROJECT_SOURCE_DIR})

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

add_test(NAME filecheck
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit --succinct --verbose ${CMAKE_CURRENT_SOURCE_DIR}
          -Dcmake=${CMAKE_COMMAND} -Dbuild=${PROJECT_BINARY_DIR} -Dcxx=${CMAKE_CXX_COMPILER}
          -Dinstalls=$<AND:$<BOOL:${WEFT_INSTALL}>,$<NOT:$<BOOL:${WEFT_SANITIZE}>>>
          -Dscratch=${CMAKE_CURRENT_BINARY_DIR}/lit
          -Dpath=$<TARGET_FILE_DIR:weft_program>:${LLVM_TOOLS_BINARY_DIR})
