# What goes in a wheel beside the Python files. It all lies in one folder, where each part finds the
# others, and needs no library but the C and C++ runtimes.

# Distributions have no static fmt, and its header-only mode would slow every file's compile. So one
# file is compiled in that mode, keeping the functions that libfmt.so exports.
set(fmt_source ${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp)
file(CONFIGURE OUTPUT ${fmt_source} CONTENT [[
#define FMT_HEADER_ONLY
#define FMT_API __attribute__((used))
#include <fmt/format.h>
]])
add_library(ks_fmt OBJECT ${fmt_source})
target_include_directories(ks_fmt SYSTEM PRIVATE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(ks_fmt PRIVATE -w)

set(programs _core kernsmith-command kernsmithd kernsmith-worker)
foreach(target ${programs} kernsmith)
  target_link_libraries(${target} PRIVATE ks_fmt)
  target_link_options(${target} PRIVATE LINKER:--as-needed)
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME wheel)
install(TARGETS ${programs} kernsmith-sim DESTINATION kernsmith)
add_custom_target(wheel DEPENDS ${programs} kernsmith-sim kernsmith)

# A wheel holds no links. So the library's file has its soname, and -lkernsmith finds a linker script.
get_target_property(soversion kernsmith SOVERSION)
set_target_properties(kernsmith PROPERTIES VERSION ${soversion})
set(linker_script ${PROJECT_BINARY_DIR}/package/libkernsmith.so)
file(CONFIGURE OUTPUT ${linker_script} CONTENT "INPUT(libkernsmith.so.${soversion})\n")
install(FILES ${linker_script} DESTINATION kernsmith)

# The loader never searches a Python package, so programs are linked with its path.
include(${CMAKE_CURRENT_LIST_DIR}/library.cmake)
kernsmith_install_library(LIBRARY kernsmith HEADERS kernsmith/include CMAKE kernsmith/cmake
  OPTIONS NAMELINK_SKIP LIBS [[-lkernsmith -Wl,-rpath,${libdir}]])
install(FILES ${PROJECT_SOURCE_DIR}/examples/dequantize.c ${PROJECT_SOURCE_DIR}/examples/dequantize.cpp
  DESTINATION kernsmith/examples)
