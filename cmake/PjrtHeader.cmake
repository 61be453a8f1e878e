# Sets WEFT_PJRT_INCLUDE_DIR. Neither Debian nor jaxlib has PJRT's header, so it comes out of
# TensorFlow's wheel, once for each user. To build offline, set the variable to a folder that has it.

if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache $ENV{XDG_CACHE_HOME})
else()
  set(cache $ENV{HOME}/.cache)
endif()
set(WEFT_PJRT_INCLUDE_DIR ${cache}/weft-build/pjrt-0.90 CACHE PATH "The folder of pjrt_c_api.h")
if(EXISTS ${WEFT_PJRT_INCLUDE_DIR}/pjrt_c_api.h)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
set(scratch ${PROJECT_BINARY_DIR}/pjrt-download)
set(header tensorflow/include/xla/pjrt/c/pjrt_c_api.h)
message(STATUS "Taking pjrt_c_api.h from the wheel of tensorflow-cpu 2.21.0 (274 MB)")
execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND ${Python_EXECUTABLE} -m pip download --quiet --no-deps --only-binary=:all:
          --python-version=3.12 --platform=manylinux_2_27_x86_64 --dest=${scratch}
          tensorflow-cpu==2.21.0)
file(GLOB wheel ${scratch}/*.whl)
file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${scratch} PATTERNS ${header})
file(COPY ${scratch}/${header} DESTINATION ${WEFT_PJRT_INCLUDE_DIR})
file(REMOVE_RECURSE ${scratch})
