weft_library(runtime
  PUBLIC ${WEFT_ABSEIL} Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB ${CMAKE_DL_LIBS})

# Only its header: the library is loaded by the processes that mpirun starts.
file(GLOB mpi_folders /usr/lib/*/openmpi/include)
find_path(WEFT_OPEN_MPI_INCLUDE_DIR mpi.h HINTS ${mpi_folders} REQUIRED)
set_source_files_properties(distributed/mpi.cc PROPERTIES
  COMPILE_OPTIONS "-isystem;${WEFT_OPEN_MPI_INCLUDE_DIR}")
if(WEFT_SANITIZE)  # The simulated GPU's arithmetic is in here.
  target_compile_options(weft_runtime PRIVATE -O1)
  # That check reads the bytes before a function, and generated code may start its mapping.
  target_compile_options(weft_runtime PRIVATE -fno-sanitize=function)
endif()
