# The libraries that the runtime loads when a program first needs them. They live in a folder of
# their own, which is on the run path of whatever holds the runtime.

set(WEFT_NUMERICS_DIR ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft)

# Debian's OpenBLAS is too old to know today's processors, and takes its slowest kernels on them.
weft_from_pypi(WEFT_OPENBLAS_DIR scipy-openblas32 0.3.34.481.8 scipy_openblas32
               ALSO *.dist-info/licenses/LICENSE.txt)
set(WEFT_OPENBLAS ${WEFT_OPENBLAS_DIR}/lib/libscipy_openblas.so)
file(COPY ${WEFT_OPENBLAS} DESTINATION ${WEFT_NUMERICS_DIR})

# ducc's FFT, once for each set of instructions. These of its files are under the BSD licence.
weft_from_pypi(WEFT_DUCC_DIR ducc0 0.42.0 ducc0-0.42.0/src SOURCE)
set(WEFT_FFT_LIBRARIES weft_fft_sse2 weft_fft_avx2 weft_fft_avx512)
foreach(library IN LISTS WEFT_FFT_LIBRARIES)
  add_library(${library} MODULE ${PROJECT_SOURCE_DIR}/weft/runtime/calls/fft/ducc.cc
                                ${WEFT_DUCC_DIR}/ducc0/infra/threading.cc)
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${library} SYSTEM PRIVATE ${WEFT_DUCC_DIR})
  target_compile_definitions(${library} PRIVATE DUCC0_NO_LOWLEVEL_THREADING)
  target_compile_options(${library} PRIVATE -O2 -ffp-contract=fast -fvisibility=hidden -fno-sanitize=all)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${WEFT_NUMERICS_DIR})
endforeach()
set_source_files_properties(${WEFT_DUCC_DIR}/ducc0/infra/threading.cc PROPERTIES COMPILE_OPTIONS -w)
target_compile_options(weft_fft_avx2 PRIVATE -mavx2 -mfma)
target_compile_options(weft_fft_avx512 PRIVATE -mavx512f -mavx512vl -mfma)

function(weft_install_numerics folder licenses)
  install(TARGETS ${WEFT_FFT_LIBRARIES} LIBRARY DESTINATION ${folder})
  install(FILES ${WEFT_OPENBLAS} DESTINATION ${folder})
  install(FILES ${WEFT_OPENBLAS_DIR}/LICENSE.txt DESTINATION ${licenses} RENAME openblas)
  # ducc has the terms at the top of each file.
  install(FILES ${WEFT_DUCC_DIR}/ducc0/fft/fft.h DESTINATION ${licenses} RENAME ducc)
endfunction()
