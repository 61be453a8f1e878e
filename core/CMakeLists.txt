weft_library(core PUBLIC weft_runtime)
