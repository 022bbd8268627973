#pragma once

#include <vector>

#include "codegen/render/kernel_writer.h"

namespace ks {

// The memory through which the parts of a kernel reach each other, as more buffers after its own.
class Temporaries {
 public:
  // Both must outlive it.
  Temporaries(KernelWriter& writer, Code& body)
      : writer_(writer), body_(body), buffers_(writer.kernel().buffers) {}

  int in_scratch(DType dtype, const Expr& elements);
  int in_shared_memory(DType dtype, std::int64_t elements);
  // Sets bytes of scratch aside, and returns where they start.
  Expr reserve(const Expr& bytes);

  const std::vector<KernelBuffer>& buffers() const { return buffers_; }
  const Expr& scratch_bytes() const { return scratch_bytes_; }

 private:
  int add(DType dtype, const Expr& elements);

  KernelWriter& writer_;
  Code& body_;
  std::vector<KernelBuffer> buffers_;
  Expr scratch_bytes_;
};

}  // namespace ks
