kernsmith_test(descriptor_test ks_codegen)
target_compile_definitions(descriptor_test PRIVATE KERNSMITH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
