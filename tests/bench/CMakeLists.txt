if(KERNSMITH_BENCHMARKS)
  kernsmith_test(bench_test ks_bench ks_test_support)
endif()
