#include "runtime/support/mapped_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "runtime/support/system.h"

namespace ks {

MappedFile::MappedFile(const std::string& path) {
  const File file = File::open(path);
  const std::size_t size = file.size();
  if (size == 0) return;
  const void* const data = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (data == MAP_FAILED) throw_errno("cannot map " + path);
  bytes_ = {static_cast<const std::byte*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void release_file_pages(const void* data, std::size_t bytes) {
  if (bytes == 0) return;
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::size_t into_page = address % sysconf(_SC_PAGESIZE);
  madvise(reinterpret_cast<void*>(address - into_page), into_page + bytes, MADV_DONTNEED);
}

}  // namespace ks
