weft_test(compiler weft_core)
weft_precompile(compiler_test <gmock/gmock.h>)
