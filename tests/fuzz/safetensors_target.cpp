#include <cstring>
#include <sstream>

#include "cli/io/checkpoints.h"
#include "tensor_request.h"

void ks::fuzz::safetensors_target(std::string_view bytes) {
  TensorRequest request(bytes);
  // Most edits change the header's length. So a length of 0 stands for "through the last brace".
  std::uint64_t length = 0;
  const std::size_t brace = request.file.rfind('}');
  if (request.file.starts_with(std::string(sizeof length, '\0')) && brace != std::string::npos) {
    length = brace + 1 - sizeof length;
    std::memcpy(request.file.data(), &length, sizeof length);
  }
  std::istringstream stream(request.file);
  request.check(cli::read_safetensor(stream, request.wanted()));
}
