# Says which of Debian's packages a build by pip lacks, before CMake fails on the first of them.

file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/packages.txt packages)
find_program(dpkg_query dpkg-query)
set(missing "")
foreach(package IN LISTS packages)
  set(state "")
  execute_process(COMMAND ${dpkg_query} -Wf "\${db:Status-Status}" ${package}
                  OUTPUT_VARIABLE state ERROR_QUIET)
  if(NOT state STREQUAL installed)
    string(APPEND missing " ${package}")
  endif()
endforeach()
if(missing)
  message(FATAL_ERROR "Building weft needs Debian 12, and packages that are missing here. Run:\n"
                      "  sudo apt-get install${missing}")
endif()
