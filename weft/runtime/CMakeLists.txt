weft_library(runtime
  PUBLIC ${WEFT_ABSEIL} Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB ${WEFT_VQSORT} ${CMAKE_DL_LIBS})
weft_precompile(weft_runtime)

# Only its header: the library is loaded by the processes that mpirun starts.
file(GLOB mpi_folders /usr/lib/*/openmpi/include)
find_path(WEFT_OPEN_MPI_INCLUDE_DIR mpi.h HINTS ${mpi_folders} REQUIRED)
set_source_files_properties(distributed/mpi.cc distributed/mpi_library.cc PROPERTIES
  COMPILE_OPTIONS "-isystem;${WEFT_OPEN_MPI_INCLUDE_DIR}" SKIP_PRECOMPILE_HEADERS ON)

weft_take_sources(weft_runtime "/fft/ducc.cc" unused)
target_include_directories(weft_runtime SYSTEM PRIVATE ${WEFT_OPENBLAS_DIR}/include)
target_link_options(weft_runtime INTERFACE LINKER:-rpath,${WEFT_NUMERICS_DIR})
add_dependencies(weft_runtime ${WEFT_FFT_LIBRARIES})

# Deployments do not link the simulator. Nothing names it but a weak symbol.
weft_take_sources(weft_runtime "/gpu/sim/" sources)
add_library(weft_gpu_simulator STATIC ${sources})
target_link_libraries(weft_gpu_simulator PUBLIC weft_runtime)
weft_precompile(weft_gpu_simulator)
target_link_options(weft_gpu_simulator INTERFACE LINKER:--undefined=weft_gpu_simulator)

if(WEFT_SANITIZE)
  # The simulator's arithmetic needs -O1. That check reads the bytes before a function, and generated
  # code may start its mapping.
  foreach(library weft_runtime weft_gpu_simulator)
    target_compile_options(${library} PRIVATE -O1 -fno-sanitize=function)
  endforeach()
endif()
