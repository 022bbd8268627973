find_package(SQLite3 REQUIRED)

kernsmith_test(runtime_test ks_test_support SQLite::SQLite3)
target_compile_definitions(runtime_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  DESCRIPTORS="${PROJECT_SOURCE_DIR}/bench/descriptors")
