if(WEFT_BUILD_PYTHON)
  # ./dev sets the variable.
  add_test(NAME python WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND sh -c "\"\${WEFT_JAX_PYTHON:-python3}\" -B -m pytest -q -p no:cacheprovider")
  set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
