kernsmith_test(bundle_test ks_test_support)
target_compile_definitions(bundle_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
