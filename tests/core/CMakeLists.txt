weft_test(core weft_core weft_backends)
target_precompile_headers(core_test PRIVATE <gmock/gmock.h> <gtest/gtest.h> <functional> <random>)
