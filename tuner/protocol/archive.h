#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "codegen/render/config.h"

namespace ks {

// Moves values to or from a stream of bytes that only this build reads. One description serves both
// directions: a struct S has `void transfer(Archive& archive, S& s) { archive(s.a, s.b); }`.
class Archive {
 public:
  virtual ~Archive() = default;

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (field(fields), ...);
  }

 protected:
  // A container longer than `longest` throws std::length_error.
  explicit Archive(std::size_t longest = std::numeric_limits<std::size_t>::max())
      : longest_(longest) {}

 private:
  // Reads or writes exactly these bytes, or throws.
  virtual void bytes(void* data, std::size_t size) = 0;

  template <typename T>
  void field(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes(&value, sizeof value);
    } else if constexpr (requires { value.resize(0); }) {
      sequence(value);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else {
      transfer(*this, value);
    }
  }

  void field(Config& config) {
    std::vector<std::pair<std::string, std::int64_t>> entries(config.begin(), config.end());
    sequence(entries);
    config = Config(entries.begin(), entries.end());
  }

  template <typename Sequence>
  void sequence(Sequence& values) {
    using Item = typename Sequence::value_type;
    std::size_t size = values.size();
    field(size);
    if (size > longest_) throw std::length_error("a message is too long");
    values.resize(size);
    if constexpr (std::is_trivially_copyable_v<Item>) {
      bytes(values.data(), size * sizeof(Item));
    } else {
      for (Item& value : values) field(value);
    }
  }

  std::size_t longest_;
};

}  // namespace ks
