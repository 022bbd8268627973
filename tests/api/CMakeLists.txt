kernsmith_test(api_test kernsmith::kernsmith)
add_dependencies(api_test example-dequantize kernsmith-sim)
target_compile_definitions(api_test PRIVATE BUNDLE="${PROJECT_SOURCE_DIR}/tests/bundle/fixtures/version1.ksb")
