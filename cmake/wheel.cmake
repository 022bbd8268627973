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

set(shipped _core kernsmith-command kernsmithd kernsmith-worker)
foreach(target ${shipped})
  target_link_libraries(${target} PRIVATE ks_fmt)
  target_link_options(${target} PRIVATE LINKER:--as-needed)
endforeach()

list(APPEND shipped kernsmith-sim)
install(TARGETS ${shipped} DESTINATION kernsmith COMPONENT wheel)
add_custom_target(wheel DEPENDS ${shipped})
