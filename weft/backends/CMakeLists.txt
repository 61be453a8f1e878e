weft_library(backends PUBLIC weft_passes weft_gpu_simulator)
weft_use_mlir(weft_backends)
# The cache on disk tells one build of the compiler from another by this hash.
target_link_options(weft_backends INTERFACE LINKER:--build-id)
