# Gives CTest each test_*.py below tests/. Its tests with the `slow` mark get an entry of their own.

if(NOT KERNSMITH_PYTHON)
  message(STATUS "KERNSMITH_PYTHON is not set, so the Python tests are left out")
  return()
endif()

function(kernsmith_pytest name file marks)
  add_test(NAME ${name}
    COMMAND ${KERNSMITH_PYTHON} -m pytest --quiet -p no:cacheprovider -m ${marks} ${file}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT KERNSMITH_BUILD_DIR=${PROJECT_BINARY_DIR}
    SKIP_RETURN_CODE 5  # The file has no test with these marks.
    COST 10)            # Start before the many short tests.
endfunction()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} tests/test_*.py)
foreach(file ${files})
  kernsmith_pytest(Pytest.${file} ${file} "not slow")
  file(STRINGS ${file} slow REGEX "mark\\.slow")
  if(slow)
    kernsmith_pytest(SlowPytest.${file} ${file} slow)
  endif()
endforeach()

# The kit carries the generated cases.
set(kit Pytest.tests/cli/test_gpu_kit.py)
set_tests_properties(${kit} Slow${kit} PROPERTIES FIXTURES_REQUIRED op_cases)
