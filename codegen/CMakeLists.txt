find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

kernsmith_layer(ks_codegen)
target_link_libraries(ks_codegen PUBLIC fmt::fmt PRIVATE ks_templates nlohmann_json::nlohmann_json)
