weft_test(runtime weft_gpu_simulator)

find_path(WEFT_CUDA_TOOLKIT include/cublasLt.h PATHS ENV CUDA_HOME /usr/local/cuda NO_DEFAULT_PATH)
if(WEFT_CUDA_TOOLKIT)
  file(STRINGS ${WEFT_CUDA_TOOLKIT}/include/cuda.h is_cuda_13 REGEX "^#define CUDA_VERSION 13")
endif()
if(is_cuda_13)
  set_source_files_properties(gpu_abi_test.cc PROPERTIES
    COMPILE_DEFINITIONS WEFT_CUDA_TOOLKIT="${WEFT_CUDA_TOOLKIT}"
    COMPILE_OPTIONS -isystem${WEFT_CUDA_TOOLKIT}/include)
endif()
weft_precompile(runtime_test <gmock/gmock.h>)
