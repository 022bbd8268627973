find_package(benchmark REQUIRED)

add_executable(bench_search search.cpp)
target_link_libraries(bench_search PRIVATE ks_tuner)

# The descriptors are compiled in, so that the programs run from anywhere.
file(GLOB descriptors CONFIGURE_DEPENDS descriptors/*.json ../examples/layers/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${descriptors})
set(entries "")
foreach(descriptor ${descriptors})
  cmake_path(GET descriptor STEM name)
  file(READ ${descriptor} text)
  string(APPEND entries "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT descriptors.inc CONTENT "@entries@" @ONLY)

file(GLOB harness CONFIGURE_DEPENDS harness/*.cpp)
add_library(ks_bench STATIC ${harness})
kernsmith_export_headers(ks_bench)
target_include_directories(ks_bench PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ks_bench PUBLIC ks_tuner benchmark::benchmark PRIVATE ks_tuner_worker)

foreach(name kernels latency)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE ks_bench)
endforeach()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
