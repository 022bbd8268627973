find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(KERNSMITH_NVRTC_DIR "" CACHE PATH "A folder to search for NVRTC at run time")

kernsmith_layer(ks_runtime)
target_include_directories(ks_runtime SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(ks_runtime
  PUBLIC ks_codegen
  PRIVATE SQLite::SQLite3 Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(compile/find_nvrtc.cpp PROPERTIES
  COMPILE_DEFINITIONS "KERNSMITH_NVRTC_DIR=\"${KERNSMITH_NVRTC_DIR}\"")
