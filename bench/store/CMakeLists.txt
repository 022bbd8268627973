add_executable(bench_store look_ups.cpp)
target_link_libraries(bench_store PRIVATE ks_bench)
