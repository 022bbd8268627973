# The simulator's client is built with the tests.
if(TARGET ks_sim_client)
  find_package(benchmark REQUIRED)
  add_executable(bench_sim speed.cpp)
  target_link_libraries(bench_sim PRIVATE ks_sim_client benchmark::benchmark_main)
endif()
