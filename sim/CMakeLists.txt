# libkernsmith-sim.so: a PTX simulator behind the CUDA Driver API. It needs nothing else of ours.

include(CheckCXXSourceRuns)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(kernsmith-sim SHARED ${sources})
kernsmith_export_headers(kernsmith-sim)
target_include_directories(kernsmith-sim PUBLIC include)
target_link_libraries(kernsmith-sim PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# -Bsymbolic keeps our calls inside this library when a real driver is loaded beside it.
# nodelete keeps its fork and thread-exit handlers valid after a dlclose.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(kernsmith-sim PRIVATE LINKER:--version-script=${exports} LINKER:-Bsymbolic
                    LINKER:-z,nodelete)
set_target_properties(kernsmith-sim PROPERTIES LINK_DEPENDS ${exports})

# Loops over a warp's lanes must become vector code, which errno and trap semantics would forbid.
set(vector_options -fno-math-errno -fno-trapping-math)
if(NOT KERNSMITH_SANITIZE)
  list(APPEND vector_options -O3)
endif()
check_cxx_source_runs(
  "int main() { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")); }"
  HOST_HAS_AVX2)
option(KERNSMITH_SIM_AVX2 "Build the simulator for CPUs with AVX2 and FMA" ${HOST_HAS_AVX2})
if(KERNSMITH_SIM_AVX2)
  list(APPEND vector_options -mavx2 -mfma)
  target_compile_definitions(kernsmith-sim PRIVATE KERNSMITH_SIM_AVX2)
endif()
file(GLOB hot_sources exec/*.cpp isa/*.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS "${vector_options}")
