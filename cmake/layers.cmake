# Lets `target`, and whatever links it, include the current folder as "<folder>/file.h".
# The repository root is on no include path, so an include against the layering fails to build.
function(kernsmith_export_headers target)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set(root ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# A static library of every .cpp file below the current folder, except programs' main.cpp and the
# files that follow its name.
function(kernsmith_layer target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(REMOVE_ITEM sources "" ${ARGN})
  add_library(${target} STATIC ${sources})
  kernsmith_export_headers(${target})
endfunction()
