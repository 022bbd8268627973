# Script: writes OUTPUT, which defines templates/embedded.h over the files in HEADERS.

set(entries "")
foreach(header ${HEADERS})
  file(READ ${header} text)
  string(APPEND entries "  if (path == \"${header}\") return R\"kernsmith(${text})kernsmith\"sv;\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"templates/embedded.h\"

std::string_view ks::embedded_template([[maybe_unused]] std::string_view path) {
  using namespace std::string_view_literals;
${entries}  return {};
}
")
