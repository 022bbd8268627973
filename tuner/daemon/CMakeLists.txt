# Beast is only headers, so the programs need no Boost library at run time.
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ks_daemon STATIC ${sources})
target_link_libraries(ks_daemon
  PUBLIC ks_tuner
  PRIVATE Boost::headers nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(ks_daemon PRIVATE KERNSMITH_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and optimising Beast and the JSON library would double the build's time.
target_compile_options(ks_daemon PRIVATE -O0)
set_source_files_properties(http.cpp PROPERTIES
  COMPILE_DEFINITIONS "BOOST_ASIO_DISABLE_BOOST_DATE_TIME;BOOST_BEAST_USE_STD_STRING_VIEW")
