kernsmith_test(products_test ks_test_support ${CMAKE_DL_LIBS})
target_include_directories(products_test PRIVATE ${PROJECT_SOURCE_DIR}/sim/include)

# The gemvs have code of their own for each instruction set, and a process uses only one.
set(gemvs "Schedules.RunAsOneKernel/*Gemv_cpu:QuantizedProducts.Multiply*/cpu:Packed.Multiply*/cpu")
set(every_format "SlowProducts.*_cpu:SlowQuantizedProducts.*/cpu:SlowPacked.*/cpu")
foreach(isa portable avx2 avx512)
  add_test(NAME OlderProcessors.RunGemvs/${isa} COMMAND products_test --gtest_filter=${gemvs})
  add_test(NAME SlowOlderProcessors.RunEveryFormat/${isa}
    COMMAND products_test --gtest_filter=${every_format})
  set_tests_properties(OlderProcessors.RunGemvs/${isa} SlowOlderProcessors.RunEveryFormat/${isa}
    PROPERTIES ENVIRONMENT KERNSMITH_CPU_ISA=${isa})
endforeach()
