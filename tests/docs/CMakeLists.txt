add_test(NAME docs
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/check_docs.py $<TARGET_FILE:weft_program>
          ${CMAKE_CXX_COMPILER} $<$<BOOL:${WEFT_SANITIZE}>:-fsanitize=address,undefined>
          "-I$<JOIN:$<TARGET_PROPERTY:weft::weft,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
  COMMAND_EXPAND_LISTS)
