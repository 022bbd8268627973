kernsmith_test(tuner_test ks_tuner ks_tuner_worker ks_test_support)

# Once it is loaded, its soname makes it the NVML of the process.
add_library(fake_nvml SHARED fake_nvml/nvml.cpp)
set_target_properties(fake_nvml PROPERTIES
  CXX_VISIBILITY_PRESET default NO_SONAME ON LINK_OPTIONS LINKER:-soname,libnvidia-ml.so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(tuner_test PRIVATE FAKE_NVML="$<TARGET_FILE:fake_nvml>")
add_dependencies(tuner_test fake_nvml)
