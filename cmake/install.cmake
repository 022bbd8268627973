# `cmake --install`, and the archive that `cpack` makes of the same files. No installed file holds the
# prefix, so the tree can be moved.

include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/library.cmake)

kernsmith_install_library(LIBRARY ${CMAKE_INSTALL_LIBDIR} HEADERS ${CMAKE_INSTALL_INCLUDEDIR}
  CMAKE ${CMAKE_INSTALL_LIBDIR}/cmake/kernsmith LIBS -lkernsmith)
install(TARGETS kernsmith-command kernsmithd kernsmith-worker kernsmith-sim)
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

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME kernsmith-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
include(CPack)
