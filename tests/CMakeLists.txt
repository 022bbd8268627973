find_package(GTest REQUIRED)
include(GoogleTest)

# What runs under a sanitizer is a target, and a label in CTest. For threads, it is these alone.
add_custom_target(sanitized_tests)
set(concurrent_tests api_test runtime_test sim_test tuner_test)

# One GoogleTest program from every .cpp file in the current folder; the arguments are its libraries,
# and then, after PROPERTIES, any that its tests have in CTest.
function(kernsmith_test name)
  cmake_parse_arguments(arg "" "" PROPERTIES ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  # Tests spend their time in the code under test, and compile three times faster unoptimised.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_UNPARSED_ARGUMENTS} GTest::gmock GTest::gtest_main)
  if(KERNSMITH_SANITIZE AND (NOT KERNSMITH_SANITIZE STREQUAL thread OR name IN_LIST concurrent_tests))
    add_dependencies(sanitized_tests ${name})
    list(APPEND arg_PROPERTIES LABELS sanitized)
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES ${arg_PROPERTIES})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
