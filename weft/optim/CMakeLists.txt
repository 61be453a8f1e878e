weft_library(optim PUBLIC weft_core)
