weft_test(compiler weft_core)
