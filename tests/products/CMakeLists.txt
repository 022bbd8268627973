kernsmith_test(products_test ks_test_support ${CMAKE_DL_LIBS})
target_include_directories(products_test PRIVATE ${PROJECT_SOURCE_DIR}/sim/include)
