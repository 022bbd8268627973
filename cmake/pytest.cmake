# Gives CTest each test_*.py below tests/. The quick tests of a folder share one process, so they
# import PyTorch once and reuse each other's compiled kernels. Slow tests get an entry for each file.

if(NOT KERNSMITH_PYTHON)
  message(STATUS "KERNSMITH_PYTHON is not set, so the Python tests are left out")
  return()
endif()

# The arguments after `marks` are the files.
function(kernsmith_pytest name marks)
  add_test(NAME ${name}
    COMMAND ${KERNSMITH_PYTHON} -m pytest --quiet -p no:cacheprovider -m ${marks} ${ARGN}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # The longest entries start first, and the many short C++ tests keep the cores busy to the end.
  math(EXPR cost "30 * (${ARGC} - 2)")
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT KERNSMITH_BUILD_DIR=${PROJECT_BINARY_DIR}
    SKIP_RETURN_CODE 5  # The files have no test with these marks.
    COST ${cost})
endfunction()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} tests/test_*.py)
set(kit tests/cli/test_gpu_kit.py)
set(groups)
foreach(file ${files})
  cmake_path(GET file PARENT_PATH group)
  # The kit carries the generated cases, and the rest of its folder need not wait for them.
  if(file STREQUAL kit)
    set(group ${file})
  endif()
  list(APPEND groups ${group})
  list(APPEND files_in_${group} ${file})

  file(STRINGS ${file} slow REGEX "mark\\.slow")
  if(slow)
    kernsmith_pytest(SlowPytest.${file} slow ${file})
  endif()
endforeach()

list(REMOVE_DUPLICATES groups)
foreach(group ${groups})
  kernsmith_pytest(Pytest.${group} "not slow" ${files_in_${group}})
endforeach()
set_tests_properties(Pytest.${kit} SlowPytest.${kit} PROPERTIES FIXTURES_REQUIRED op_cases)
