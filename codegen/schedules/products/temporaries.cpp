#include "codegen/schedules/products/temporaries.h"

#include <fmt/core.h>

#include <utility>

namespace ks {

int Temporaries::in_scratch(DType dtype, const Expr& elements) {
  const Expr offset = reserve(elements * size_of(dtype));
  writer_.note_in_scratch(static_cast<int>(buffers_.size()), offset);
  body_.line(fmt::format(
      "auto* const b{} = reinterpret_cast<{}*>(static_cast<char*>(args.scratch) + ({}));",
      buffers_.size(), name_of(dtype), writer_.print(offset)));
  return add(dtype, elements);
}

int Temporaries::in_shared_memory(DType dtype, std::int64_t elements) {
  body_.line(fmt::format("__shared__ __align__(16) {} b{}[{}];", name_of(dtype), buffers_.size(),
                         elements));
  return add(dtype, elements);
}

Expr Temporaries::reserve(const Expr& bytes) {
  constexpr std::int64_t kAlignment = 256;
  return std::exchange(scratch_bytes_, scratch_bytes_ + ceil_div(bytes, kAlignment) * kAlignment);
}

int Temporaries::add(DType dtype, const Expr& elements) {
  buffers_.push_back({.dtype = dtype, .size = elements, .read = true, .written = true});
  return static_cast<int>(buffers_.size()) - 1;
}

}  // namespace ks
