cmake_minimum_required(VERSION 3.22)
project(kernsmith VERSION 0.1.0 LANGUAGES CXX)

option(KERNSMITH_TESTS "Build the tests" ON)
option(KERNSMITH_BENCHMARKS "Build the benchmarks" ON)

include(cmake/settings.cmake)
include(cmake/layers.cmake)

foreach(layer templates codegen runtime tuner sim api cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/CMakeLists.txt)
    add_subdirectory(${layer})
  endif()
endforeach()

if(KERNSMITH_TESTS AND EXISTS ${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt)
  enable_testing()
  add_subdirectory(tests)
  include(cmake/pytest.cmake)
endif()
if(KERNSMITH_BENCHMARKS AND EXISTS ${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt)
  add_subdirectory(bench)
endif()
