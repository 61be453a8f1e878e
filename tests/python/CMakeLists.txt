if(WEFT_BUILD_PYTHON)
  # ./dev sets the variable.
  add_test(NAME python WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND sh -c "\"\${WEFT_JAX_PYTHON:-python3}\" -B -m pytest -q -p no:cacheprovider")
  # The longest test starts first, and the others run beside it.
  set_tests_properties(python PROPERTIES COST 1000 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
