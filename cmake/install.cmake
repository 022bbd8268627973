# `cmake --install`, and the archive that `cpack` makes of the same files. No installed file holds the
# prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# How to get from one installed folder to another.
function(kernsmith_route result from to)
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE route)
  set(${result} ${route} PARENT_SCOPE)
endfunction()

install(TARGETS kernsmith EXPORT kernsmith INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS kernsmith-command kernsmithd kernsmith-worker kernsmith-sim)
install(DIRECTORY api/include/kernsmith TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES tuner/daemon/kernsmithd.service DESTINATION ${CMAKE_INSTALL_DATADIR}/kernsmith)

set(generated ${PROJECT_BINARY_DIR}/package)

# The library looks for the worker beside itself and in ../bin, which Debian's lib/TRIPLET lacks.
kernsmith_route(to_programs ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
if(NOT to_programs STREQUAL "../bin")
  file(MAKE_DIRECTORY ${generated})
  file(CREATE_LINK ${to_programs}/kernsmith-worker ${generated}/kernsmith-worker SYMBOLIC)
  install(FILES ${generated}/kernsmith-worker TYPE LIB)
endif()

# The library's own dependencies are private, so the exported target is all that find_package needs.
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kernsmith)
install(EXPORT kernsmith NAMESPACE kernsmith:: FILE kernsmithConfig.cmake DESTINATION ${config_folder})
write_basic_package_version_file(${generated}/kernsmithConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/kernsmithConfigVersion.cmake DESTINATION ${config_folder})

kernsmith_route(to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT ${generated}/kernsmith.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@to_headers@

Name: kernsmith
Description: Fused, tuned kernels for CUDA and the CPU
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lkernsmith
]])
install(FILES ${generated}/kernsmith.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME kernsmith-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
include(CPack)
