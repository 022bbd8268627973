#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace ks {

// A whole file, mapped for reading. Failures throw std::runtime_error.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::span<const std::byte> bytes_;
};

// Frees the memory of a range in any read-only mapping of a file, until it is read again.
void release_file_pages(const void* data, std::size_t bytes);

}  // namespace ks
