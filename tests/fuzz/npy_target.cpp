#include <sstream>

#include "runtime/files/npy.h"
#include "tensor_request.h"

void ks::fuzz::npy_target(std::string_view bytes) {
  const TensorRequest request(bytes);
  std::istringstream stream(request.file);
  request.check(read_npy(stream, request.dtype, TensorRequest::kMostBytes));
}
