find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(Threads REQUIRED)

add_library(ks_tuner_protocol STATIC protocol/channel.cpp)
kernsmith_export_headers(ks_tuner_protocol)
target_link_libraries(ks_tuner_protocol PUBLIC ks_runtime)

file(GLOB worker_sources CONFIGURE_DEPENDS worker/*.cpp)
list(FILTER worker_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(ks_tuner_worker STATIC ${worker_sources})
target_link_libraries(ks_tuner_worker PUBLIC ks_tuner_protocol)
add_executable(kernsmith-worker worker/main.cpp)
target_link_libraries(kernsmith-worker PRIVATE ks_tuner_worker)

file(GLOB sources CONFIGURE_DEPENDS *.cpp measure/*.cpp queue/*.cpp search/*.cpp)
add_library(ks_tuner STATIC ${sources})
target_link_libraries(ks_tuner
  PUBLIC ks_tuner_protocol
  PRIVATE Eigen3::Eigen Threads::Threads)
# Whatever can tune has the worker built with it.
add_dependencies(ks_tuner kernsmith-worker)

add_subdirectory(daemon)
