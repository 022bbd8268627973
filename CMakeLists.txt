cmake_minimum_required(VERSION 3.22)
project(kernsmith VERSION 0.1.0 LANGUAGES CXX)

option(KERNSMITH_TESTS "Build the tests" ON)
option(KERNSMITH_BENCHMARKS "Build the benchmarks" ON)

include(cmake/settings.cmake)
include(cmake/layers.cmake)

add_subdirectory(templates)
add_subdirectory(codegen)
add_subdirectory(runtime)
add_subdirectory(tuner)
add_subdirectory(sim)
add_subdirectory(api)
add_subdirectory(cli)
add_subdirectory(python)

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(KERNSMITH_TESTS)
  enable_testing()
  add_subdirectory(tests)
  include(cmake/pytest.cmake)
endif()
if(KERNSMITH_BENCHMARKS)
  add_subdirectory(bench)
endif()

include(cmake/unity.cmake)
