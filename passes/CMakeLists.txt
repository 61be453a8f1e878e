weft_library(passes PUBLIC weft_ir)
weft_use_mlir(weft_passes)
