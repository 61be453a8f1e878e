weft_test(ir weft_ir)
weft_use_mlir(ir_test)
