add_executable(daemon_client client.cpp)
target_link_libraries(daemon_client PRIVATE ks_runtime)
target_compile_options(daemon_client PRIVATE -O0)
add_dependencies(daemon_client kernsmith-sim)
