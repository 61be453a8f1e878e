weft_library(backends PUBLIC weft_passes)
weft_use_mlir(weft_backends)
