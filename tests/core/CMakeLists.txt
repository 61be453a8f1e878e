weft_test(core weft_core weft_backends)
weft_precompile(core_test <gmock/gmock.h> <random>)

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_test(NAME mistakes
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -Werror=unused-result
            -Werror=unused-value -Xclang -verify -Xclang -verify-ignore-unexpected=note
            "-I$<JOIN:$<TARGET_PROPERTY:weft::weft,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
            ${CMAKE_CURRENT_SOURCE_DIR}/mistakes.verify.cpp
    COMMAND_EXPAND_LISTS)
endif()
