weft_test(study weft_tools nlohmann_json::nlohmann_json)

# Each study checks its variants against each other, and fails if they differ.
foreach(name loop-runtime optimizer gpt2 fair-bench sharded-while)
  add_test(NAME study-${name} COMMAND weft_program study ${name} --size=16 --seconds=0
                                      --out=${CMAKE_CURRENT_BINARY_DIR}/reports)
  set_tests_properties(study-${name} PROPERTIES
    ENVIRONMENT WEFT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()
