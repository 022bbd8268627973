# The package `kernsmith`. In a checkout, PYTHONPATH=build/python imports it.

set(KERNSMITH_PYTHON "" CACHE FILEPATH "A Python that has the packages in tests/requirements.txt")
if(NOT SKBUILD)
  if(NOT KERNSMITH_PYTHON)
    return()
  endif()
  execute_process(COMMAND ${KERNSMITH_PYTHON} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT nanobind_ROOT)
    message(STATUS "${KERNSMITH_PYTHON} has no nanobind, so the Python package is left out")
    return()
  endif()
  set(Python_EXECUTABLE ${KERNSMITH_PYTHON})
endif()

find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.10 or later, with its headers. On Debian "
    "or Ubuntu:\n  sudo apt-get install python3-dev")
endif()
find_package(nanobind REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/kernsmith)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
function(kernsmith_module target)
  nanobind_add_module(${target} ${ARGN} NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP NB_DOMAIN kernsmith ${sources})
  kernsmith_export_headers(${target})
  target_compile_definitions(${target} PRIVATE KERNSMITH_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${target} PRIVATE ks_tuner ks_templates nlohmann_json::nlohmann_json)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_RPATH $ORIGIN/../../lib)
  add_dependencies(${target} kernsmith-sim)
endfunction()

# A wheel is on the stable ABI where pyproject.toml's `py-api` applies.
if(SKBUILD_SABI_COMPONENT)
  kernsmith_module(_core NB_STATIC STABLE_ABI)
  target_compile_options(nanobind-static-abi3 PRIVATE -w)
else()
  kernsmith_module(_core NB_STATIC)
  target_compile_options(nanobind-static PRIVATE -w)
endif()

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
  return()
endif()

# The module on the stable ABI, for the GPU kit. Any other Python imports it, given nanobind-backend.
kernsmith_module(portable_core BACKEND_MODULE nanobind_backend)
set_target_properties(portable_core PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)

# Links make an edit count at once. The programs and the simulator lie beside the module, as in a wheel.
file(GLOB parts CONFIGURE_DEPENDS kernsmith/*)
list(FILTER parts EXCLUDE REGEX "__pycache__$")
list(APPEND parts
  ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kernsmith
  ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kernsmith-worker
  ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libkernsmith-sim.so)
file(MAKE_DIRECTORY ${package})
foreach(part ${parts})
  cmake_path(GET part FILENAME name)
  file(CREATE_LINK ${part} ${package}/${name} SYMBOLIC)
endforeach()

# What makes backend="kernsmith" known to PyTorch.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/kernsmith.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: kernsmith\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nkernsmith = kernsmith.backend:compile_graph\n")
