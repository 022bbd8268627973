# Names everything that the build lacks in one message. Each folder finds what it links itself.

if((CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14))
  message(FATAL_ERROR
    "Kernsmith needs g++ 12 or clang++ 14, or later, and ${CMAKE_CXX_COMPILER} is "
    "${CMAKE_CXX_COMPILER_VERSION}. Install a newer one, and name it in the variable CXX.")
endif()

set(missing "")
set(debian_packages "")
macro(kernsmith_lacks name debian_package)
  list(APPEND missing ${name})
  list(APPEND debian_packages ${debian_package})
endmacro()
macro(kernsmith_needs debian_package name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    kernsmith_lacks(${name} ${debian_package})
  endif()
endmacro()

if(SKBUILD)
  # A wheel carries its own SQLite, minizip and zlib, where the system has them to link in.
  find_library(SQLite3_LIBRARY NAMES libsqlite3.a sqlite3)
  find_library(MINIZIP_LIBRARY NAMES libminizip.a minizip)
  find_library(ZLIB_LIBRARY NAMES libz.a z)
  kernsmith_needs(python3-dev Python 3.10 COMPONENTS Interpreter Development.Module)
endif()
kernsmith_needs(libboost-dev Boost 1.74 CONFIG)
kernsmith_needs(libcli11-dev CLI11)
kernsmith_needs(libeigen3-dev Eigen3 3.4 NO_MODULE)
kernsmith_needs(libfmt-dev fmt)
kernsmith_needs(nlohmann-json3-dev nlohmann_json)
kernsmith_needs(libsqlite3-dev SQLite3)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h)
if(NOT RAPIDJSON_INCLUDE_DIR)
  kernsmith_lacks(RapidJSON rapidjson-dev)
endif()
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  kernsmith_lacks(xxHash libxxhash-dev)
endif()
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h)
find_library(MINIZIP_LIBRARY minizip)
if(NOT MINIZIP_INCLUDE_DIR OR NOT MINIZIP_LIBRARY)
  kernsmith_lacks(minizip libminizip-dev)
endif()
kernsmith_needs(zlib1g-dev ZLIB)

if(missing)
  list(JOIN missing ", " missing)
  list(JOIN debian_packages " " debian_packages)
  message(FATAL_ERROR
    "Building Kernsmith needs the development files of: ${missing}. On Debian or Ubuntu:\n"
    "  sudo apt-get install ${debian_packages}\n"
    "If they are in an unusual place, add it to the variable CMAKE_PREFIX_PATH.")
endif()

# minizip has no package for CMake.
add_library(ks_minizip INTERFACE)
target_include_directories(ks_minizip SYSTEM INTERFACE ${MINIZIP_INCLUDE_DIR})
target_link_libraries(ks_minizip INTERFACE ${MINIZIP_LIBRARY} ZLIB::ZLIB)
