#include "codegen/user/user_kernel.h"

#include <algorithm>

namespace ks {

int UserKernel::binding_of(std::string_view name) const {
  // An input that is also listed as an output has two, and the kernel must write the second.
  for (auto binding = static_cast<int>(tensors.size()); binding-- > 0;) {
    if (tensors[binding].name == name) return binding;
  }
  return -1;
}

bool UserKernel::has_fallback() const {
  return std::ranges::none_of(tensors, &Tensor::is_declared);
}

bool UserKernel::is_its_own_reference() const {
  return std::ranges::any_of(
      tensors, [](const Tensor& tensor) { return tensor.is_declared && !tensor.answer; });
}

}  // namespace ks
