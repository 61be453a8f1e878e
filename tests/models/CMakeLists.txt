weft_test(models weft_models weft_optim nlohmann_json::nlohmann_json)
find_program(WEFT_PTXAS ptxas HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
set_source_files_properties(gpu_assembly_test.cc PROPERTIES
  COMPILE_DEFINITIONS WEFT_PTXAS="$<$<BOOL:${WEFT_PTXAS}>:${WEFT_PTXAS}>")
weft_precompile(models_test <gmock/gmock.h>)
