weft_test(backends weft_backends)
weft_use_mlir(backends_test)
