#pragma once

// Small wrappers over POSIX.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ks {

// Empty if the variable is not set.
std::string environment(const char* name);
// The entries of "a:b:c" that are not empty.
std::vector<std::string> split_paths(std::string_view text);
// The folders in a variable such as PATH. Relative ones are left out.
std::vector<std::string> search_path(const char* name);

// Throws std::runtime_error with errno's text.
[[noreturn]] void throw_errno(std::string_view what);

// Whether a line that is written there can be drawn again.
bool is_terminal(int descriptor);

bool is_file(const std::string& path);
std::string parent_of(std::string_view path);
std::string real_path(const std::string& path);  // Empty if nothing is there.
// The folders of the running program, and of the file that holds this code.
std::string executable_folder();
std::string library_folder();

// Owns a file descriptor, which child processes do not inherit. Failures throw std::runtime_error.
class File {
 public:
  static File open(const std::string& path);  // For reading.
  static File in_memory(std::string_view contents = {});

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  std::int64_t size() const;
  std::uint64_t inode() const;
  std::string read(std::int64_t offset = 0, std::size_t limit = SIZE_MAX) const;

 private:
  explicit File(int descriptor, std::string_view contents = {});

  int descriptor_;
};

// Tells builds of a program or library apart without reading all of it.
std::string fingerprint(const std::string& path);

}  // namespace ks
