# The expected results come from PyTorch, so these tests need Python.
if(NOT KERNSMITH_PYTHON)
  return()
endif()

set(cases ${CMAKE_CURRENT_BINARY_DIR}/cases)
add_test(NAME OpCases.Generate
  COMMAND ${KERNSMITH_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${cases})
set_tests_properties(OpCases.Generate PROPERTIES FIXTURES_SETUP op_cases COST 100)

kernsmith_test(ops_test ks_test_support PROPERTIES FIXTURES_REQUIRED op_cases)
target_compile_definitions(ops_test PRIVATE KERNSMITH_CASES_DIR="${cases}")
