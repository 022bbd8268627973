find_package(fmt REQUIRED)

kernsmith_layer(ks_codegen)
target_link_libraries(ks_codegen PUBLIC fmt::fmt PRIVATE ks_templates)
target_include_directories(ks_codegen SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
