# A client of the simulator that the tests and the benchmark share. The runtime lends it NVRTC.
add_library(ks_sim_client STATIC client/client.cpp)
target_include_directories(ks_sim_client PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ks_sim_client PUBLIC kernsmith-sim PRIVATE ks_runtime)

kernsmith_test(sim_test ks_sim_client ks_test_support)

# Stand-ins for NVIDIA's libraries. They have a folder of their own, to be found only on purpose.
add_library(mock_driver MODULE mocks/broken_driver.cpp)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
add_library(mock_cublas MODULE mocks/cublas.cpp)
target_include_directories(mock_cublas PRIVATE .)
target_link_libraries(mock_cublas PRIVATE kernsmith-sim)
set_target_properties(mock_driver mock_cublas PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mocks)
