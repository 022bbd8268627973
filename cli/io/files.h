#pragma once

#include <cstddef>
#include <fstream>
#include <span>
#include <string>

namespace ks::cli {

// Both throw std::invalid_argument, which gives the cause and leaves naming the file to the caller.
std::ifstream open_input(const std::string& path);
std::string read_file(const std::string& path, std::size_t max_bytes);

// A file that appears whole or not at all: until commit(), the bytes go to a temporary file in its
// folder. A device or a pipe is written directly. Failures are std::runtime_error, and name the
// file.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  template <typename Create>
  void name_temporary(Create create);
  [[noreturn]] void fail() const;

  std::string path_;
  std::string target_;     // The path, with links followed. Empty if it is written directly.
  std::string temporary_;  // Empty while it has no name.
  int descriptor_ = -1;
};

}  // namespace ks::cli
