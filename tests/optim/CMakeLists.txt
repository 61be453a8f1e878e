weft_test(optim weft_optim)
