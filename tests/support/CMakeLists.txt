# tensors.h alone, for tests that need no runtime.
add_library(ks_test_tensors INTERFACE)
target_include_directories(ks_test_tensors INTERFACE ${PROJECT_BINARY_DIR}/layers/support)

kernsmith_layer(ks_test_support)
target_compile_options(ks_test_support PRIVATE -O0)
target_link_libraries(ks_test_support PUBLIC ks_runtime GTest::gtest)
if(TARGET kernsmith-sim)
  add_dependencies(ks_test_support kernsmith-sim)
endif()
