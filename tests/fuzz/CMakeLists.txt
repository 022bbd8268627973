# libFuzzer programs for our parsers. `make fuzz` builds and runs them (README.md).

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT KERNSMITH_SANITIZE MATCHES fuzzer)
  # It is never built. It gives the linter these files' flags.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(fuzz_sources PRIVATE ks_cli kernsmith-sim)
  target_compile_definitions(fuzz_sources PRIVATE FUZZ_TARGET=descriptor_target)
  return()
endif()

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/sim/include ${XXHASH_INCLUDE_DIR})
link_libraries(fmt::fmt nlohmann_json::nlohmann_json)

# Whole layers would take several times as long to build. So each program gets only some files, and
# the linker drops those of their functions that need the rest.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(-fsanitize=fuzzer LINKER:--gc-sections LINKER:-z,start-stop-gc)

function(kernsmith_fuzzed name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} STATIC ${files})
endfunction()

kernsmith_fuzzed(fuzzed_ir codegen/ir/*.cpp)
kernsmith_fuzzed(fuzzed_descriptor codegen/descriptor/*.cpp)
kernsmith_fuzzed(fuzzed_fusion codegen/fusion/*.cpp)
kernsmith_fuzzed(fuzzed_files cli/io/elements.cpp cli/io/np*.cpp cli/io/checkpoints.cpp
  cli/io/shard_index.cpp runtime/files/*.cpp)
kernsmith_fuzzed(fuzzed_import
  runtime/store/exchange_reader.cpp runtime/store/rows.cpp runtime/program/tuning_key.cpp)
kernsmith_fuzzed(fuzzed_bundle runtime/bundle/decoder.cpp runtime/bundle/format.cpp
  runtime/bundle/reader.cpp runtime/bundle/writer.cpp runtime/support/digest.cpp)
kernsmith_fuzzed(fuzzed_sim sim/base/*.cpp sim/device/*.cpp sim/exec/*.cpp sim/isa/*.cpp sim/ptx/*.cpp)
target_link_libraries(fuzzed_descriptor PUBLIC fuzzed_ir)
target_link_libraries(fuzzed_files PRIVATE ks_minizip)

add_library(token_mutator OBJECT token_mutator.cpp)
target_compile_options(token_mutator PRIVATE -fno-sanitize=all)

function(kernsmith_fuzzer name)
  add_executable(fuzz_${name} entry.cpp ${name}_target.cpp)
  target_compile_definitions(fuzz_${name} PRIVATE FUZZ_TARGET=${name}_target)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
endfunction()

kernsmith_fuzzer(descriptor token_mutator fuzzed_fusion fuzzed_descriptor)
kernsmith_fuzzer(npy fuzzed_files fuzzed_descriptor)
kernsmith_fuzzer(safetensors token_mutator fuzzed_files fuzzed_descriptor)
kernsmith_fuzzer(npz fuzzed_files fuzzed_descriptor)
kernsmith_fuzzer(gguf fuzzed_files fuzzed_descriptor)
kernsmith_fuzzer(index token_mutator fuzzed_files fuzzed_descriptor)
kernsmith_fuzzer(import token_mutator fuzzed_import fuzzed_descriptor)
kernsmith_fuzzer(bundle fuzzed_bundle fuzzed_ir)
kernsmith_fuzzer(ptx token_mutator fuzzed_sim)
