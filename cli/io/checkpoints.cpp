#include "cli/io/checkpoints.h"

#include <fmt/core.h>

#include <istream>
#include <stdexcept>

#include "codegen/descriptor/spelling.h"
#include "runtime/files/gguf.h"
#include "runtime/files/safetensors.h"

namespace ks::cli {

using descriptor::quote;

HostTensor read_safetensor(std::istream& stream, const WantedTensor& wanted) {
  const TensorRecord record = find_tensor(read_safetensors_header(stream), wanted.name);
  if (record.dtype != wanted.dtype) {
    throw std::invalid_argument(
        fmt::format("tensor {} holds {}, where {} is needed", quote(wanted.name),
                    record.dtype ? std::string(name_of(*record.dtype)) : quote(record.type),
                    name_of(wanted.dtype)));
  }
  return read_elements(stream.seekg(record.offset), wanted.dtype, record.shape, wanted.most_bytes);
}

FoundTensor read_gguf(std::istream& stream, const WantedTensor& wanted) {
  const TensorRecord record = find_tensor(read_gguf_header(stream).tensors, wanted.name);
  if (!record.dtype) {
    throw std::invalid_argument(
        fmt::format("tensor {} has the unknown {}", quote(wanted.name), record.type));
  }
  if (record.dtype != wanted.dtype) {
    throw std::invalid_argument(
        fmt::format("tensor {} is {}, which is read as {}, where {} is needed", quote(wanted.name),
                    record.type, name_of(*record.dtype), name_of(wanted.dtype)));
  }
  return {read_elements(stream.seekg(record.offset), wanted.dtype, record.shape, wanted.most_bytes),
          record.block_elements > 1 ? record.type : ""};
}

}  // namespace ks::cli
