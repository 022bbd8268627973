# What a C or C++ program builds against, for `cmake --install` and for the wheel. No file holds the
# prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

# How to get from one installed folder to another.
function(kernsmith_route result from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE route)
  set(${result} ${route} PARENT_SCOPE)
endfunction()

# LIBRARY, HEADERS and CMAKE are folders. OPTIONS are install()'s for the library, and LIBS are
# pkg-config's flags for linking it.
function(kernsmith_install_library)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "LIBRARY;HEADERS;CMAKE;LIBS" OPTIONS)
  set(generated ${PROJECT_BINARY_DIR}/package)

  install(TARGETS kernsmith EXPORT kernsmith
    LIBRARY DESTINATION ${arg_LIBRARY} ${arg_OPTIONS} INCLUDES DESTINATION ${arg_HEADERS})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/api/include/kernsmith DESTINATION ${arg_HEADERS})

  # The library's own dependencies are private, so the exported target is all that find_package needs.
  install(EXPORT kernsmith NAMESPACE kernsmith:: FILE kernsmithConfig.cmake DESTINATION ${arg_CMAKE})
  write_basic_package_version_file(${generated}/kernsmithConfigVersion.cmake
    COMPATIBILITY AnyNewerVersion)
  install(FILES ${generated}/kernsmithConfigVersion.cmake DESTINATION ${arg_CMAKE})

  kernsmith_route(to_headers ${arg_LIBRARY} ${arg_HEADERS})
  file(CONFIGURE OUTPUT ${generated}/kernsmith.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@to_headers@

Name: kernsmith
Description: Fused, tuned kernels for CUDA and the CPU
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} @arg_LIBS@
]])
  install(FILES ${generated}/kernsmith.pc DESTINATION ${arg_LIBRARY}/pkgconfig)
endfunction()
