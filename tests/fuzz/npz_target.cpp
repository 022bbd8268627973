#include <sstream>

#include "cli/io/npz.h"
#include "tensor_request.h"

void ks::fuzz::npz_target(std::string_view bytes) {
  const TensorRequest request(bytes);
  std::istringstream stream(request.file);
  request.check(cli::read_npz(stream, request.wanted()));
}
