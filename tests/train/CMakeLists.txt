weft_test(train weft_tools nlohmann_json::nlohmann_json)
target_compile_definitions(train_test PRIVATE WEFT_PROGRAM="$<TARGET_FILE:weft_program>")
add_dependencies(train_test weft_program)
weft_precompile(train_test <gmock/gmock.h>)
