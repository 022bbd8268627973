# The programs of the kit for real GPUs (bench/gpu/README.md).

find_package(nlohmann_json REQUIRED)

add_executable(bench_goals cublas.cpp goals.cpp)
target_link_libraries(bench_goals PRIVATE ks_bench nlohmann_json::nlohmann_json)
# It only reads flags and writes JSON, which take long to optimise.
set_source_files_properties(goals.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The areas whose tests run kernels and need nothing outside the kit. As one program, they hold one
# copy of our libraries between them.
set(kit_areas kernels ops pitfalls products random runtime tuner)
if(KERNSMITH_TESTS)
  find_package(GTest REQUIRED)
  find_package(SQLite3 REQUIRED)
  add_executable(kit_tests)
  foreach(area ${kit_areas})
    if(TARGET ${area}_test)
      get_target_property(libraries ${area}_test LINK_LIBRARIES)
      target_sources(kit_tests PRIVATE $<TARGET_OBJECTS:${area}_test>)
      target_link_libraries(kit_tests PRIVATE ${libraries})
      add_dependencies(kit_tests ${area}_test)
    endif()
  endforeach()
endif()
