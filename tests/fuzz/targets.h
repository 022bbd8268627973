#pragma once

// Each gives any bytes to one parser. It may return or throw std::invalid_argument. Any other
// exception, a sanitizer's report, a hang or a large allocation is a finding.

#include <stdexcept>
#include <string_view>

namespace ks::fuzz {

void descriptor_target(std::string_view bytes);
void npy_target(std::string_view bytes);
void safetensors_target(std::string_view bytes);
void npz_target(std::string_view bytes);
void gguf_target(std::string_view bytes);
void index_target(std::string_view bytes);
void import_target(std::string_view bytes);
void bundle_target(std::string_view bytes);
void ptx_target(std::string_view bytes);

// For what callers rely on in a result.
inline void ensure(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

}  // namespace ks::fuzz
