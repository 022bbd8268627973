# A client of the simulator that the tests and the benchmark share. The runtime lends it NVRTC.
add_library(ks_sim_client STATIC client/client.cpp)
target_include_directories(ks_sim_client PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ks_sim_client PUBLIC kernsmith-sim PRIVATE ks_runtime)

kernsmith_test(sim_test ks_sim_client)
