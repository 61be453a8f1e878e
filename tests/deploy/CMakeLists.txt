# It links the shared libraries, as users do.
weft_test(deploy weft::weft ${WEFT_ABSEIL})
