find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# These call into the command's main.cpp.
file(GLOB options CONFIGURE_DEPENDS options/*.cpp)
kernsmith_layer(ks_cli ${options})
target_link_libraries(ks_cli PUBLIC ks_runtime PRIVATE ks_daemon ks_minizip nlohmann_json::nlohmann_json)
target_compile_definitions(ks_cli PUBLIC KERNSMITH_VERSION="${PROJECT_VERSION}")

# The library of the public API is the target that takes the plain name.
add_executable(kernsmith-command main.cpp ${options})
set_target_properties(kernsmith-command PROPERTIES OUTPUT_NAME kernsmith)
target_link_libraries(kernsmith-command PRIVATE ks_cli CLI11::CLI11)
# It runs once, and optimising CLI11 would take longer than the rest of the folder.
target_compile_options(kernsmith-command PRIVATE -O0)
add_dependencies(kernsmith-command kernsmith-sim)

add_executable(kernsmithd daemon/main.cpp)
target_link_libraries(kernsmithd PRIVATE ks_cli ks_daemon)
add_dependencies(kernsmithd kernsmith-sim)
