#include <sstream>

#include "cli/io/checkpoints.h"
#include "tensor_request.h"

void ks::fuzz::gguf_target(std::string_view bytes) {
  const TensorRequest request(bytes);
  std::istringstream stream(request.file);
  request.check(cli::read_gguf(stream, request.wanted()).tensor);
}
