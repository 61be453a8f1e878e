weft_test(models weft_models ${STB_LIBRARY})
