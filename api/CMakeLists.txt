file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kernsmith SHARED ${sources})
add_library(kernsmith::kernsmith ALIAS kernsmith)
target_include_directories(kernsmith PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(kernsmith PUBLIC cxx_std_20)
target_compile_definitions(kernsmith PRIVATE KERNSMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(kernsmith PRIVATE ks_tuner)

# nodelete: the background thread and the fork handlers must not outlive their code.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(kernsmith PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
# The soname stays, since every release serves the C callers of earlier ones.
set_target_properties(kernsmith PROPERTIES
  LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION} SOVERSION 0)

foreach(example dequantize generate infer)
  add_executable(example-${example} ${PROJECT_SOURCE_DIR}/examples/${example}.cpp)
  target_link_libraries(example-${example} PRIVATE kernsmith::kernsmith)
endforeach()
