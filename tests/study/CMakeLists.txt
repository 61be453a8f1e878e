weft_test(study weft_tools nlohmann_json::nlohmann_json)

# Each study checks its variants against each other, and fails if they differ.
function(add_study test)
  add_test(NAME ${test} COMMAND weft_program study ${ARGN} --size=16 --seconds=0
                                --out=${CMAKE_CURRENT_BINARY_DIR}/reports/${test})
  set_tests_properties(${test} PROPERTIES
    ENVIRONMENT WEFT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endfunction()

foreach(name loop-runtime optimizer gpt2 fair-bench sharded-while)
  add_study(study-${name} ${name})
endforeach()
# These have other variants on a GPU.
foreach(name loop-runtime fair-bench)
  add_study(study-${name}-gpu ${name} --runtime=gpu-sim)
endforeach()
