# cmake --install, find_package(weft), and the Debian package that cpack makes.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Installs a header, and those of weft that it includes. What is installed is promised for good, so
# tests/package/headers.txt lists the outcome.
function(weft_install_header name)
  get_property(done GLOBAL PROPERTY WEFT_INSTALLED_HEADERS)
  if(name IN_LIST done)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY WEFT_INSTALLED_HEADERS ${name})
  cmake_path(GET name PARENT_PATH folder)
  set(file ${PROJECT_SOURCE_DIR}/weft/${name})
  install(FILES ${file} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/weft/${folder})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(STRINGS ${file} lines REGEX "^#include \"weft/")
  list(TRANSFORM lines REPLACE "^#include \"weft/([^\"]+)\".*" "\\1")
  foreach(included IN LISTS lines)
    weft_install_header(${included})
  endforeach()
endfunction()

weft_install_header(weft.h)
weft_install_header(plugin.h)

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(weft_program PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}")
set_target_properties(weft_shared_weft PROPERTIES INSTALL_RPATH "$ORIGIN")
# MLIR need not be in a folder that the dynamic linker searches.
set_target_properties(weft_program weft_shared_weft PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS weft_program)
weft_install_numerics(${CMAKE_INSTALL_LIBDIR}/weft ${CMAKE_INSTALL_DOCDIR}/licenses)
install(TARGETS weft_shared_runtime weft_shared_weft weft_plugin EXPORT weft
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
install(EXPORT weft FILE weft-config.cmake NAMESPACE weft:: DESTINATION ${config_folder})
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/weft-config-version.cmake DESTINATION ${config_folder})
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN build EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The weft maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "C++20 tensor framework over an XLA-style compiler")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The weft program, its libraries, their headers and the manual.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# weft loads it with the first image, so dpkg-shlibdeps does not see it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libgraphicsmagick-q16-3)
# What weft loads only when it is asked to, and what plug-ins are compiled against.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdnnl2, openmpi-bin, libmlir-22-dev, llvm-22-dev")
set(CPACK_STRIP_FILES ON)
include(CPack)
