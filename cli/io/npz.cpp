#include "cli/io/npz.h"

#include <fmt/core.h>
#include <minizip/unzip.h>

#include <array>
#include <istream>
#include <memory>
#include <stdexcept>

#include "codegen/descriptor/spelling.h"
#include "runtime/files/npy.h"

namespace ks::cli {
namespace {

using Zip = std::unique_ptr<void, decltype(&unzClose)>;

std::istream& stream_at(void* handle) { return *static_cast<std::istream*>(handle); }

Zip open_zip(std::istream& stream) {
  zlib_filefunc64_def functions{};
  functions.opaque = &stream;
  functions.zopen64_file = [](void* opaque, const void*, int) { return opaque; };
  functions.zread_file = [](void*, void* file, void* into, uLong bytes) -> uLong {
    return stream_at(file)
        .read(static_cast<char*>(into), static_cast<std::streamsize>(bytes))
        .gcount();
  };
  functions.ztell64_file = [](void*, void* file) -> ZPOS64_T { return stream_at(file).tellg(); };
  functions.zseek64_file = [](void*, void* file, ZPOS64_T offset, int origin) -> long {
    const auto from = origin == ZLIB_FILEFUNC_SEEK_SET   ? std::ios::beg
                      : origin == ZLIB_FILEFUNC_SEEK_CUR ? std::ios::cur
                                                         : std::ios::end;
    stream_at(file).clear();
    return stream_at(file).seekg(static_cast<std::streamoff>(offset), from) ? 0 : -1;
  };
  functions.zclose_file = [](void*, void*) { return 0; };
  functions.zerror_file = [](void*, void* file) { return stream_at(file).bad() ? 1 : 0; };
  Zip zip(unzOpen2_64("", &functions), unzClose);
  if (!zip) throw std::invalid_argument("truncated, or not an .npz file: it has no list of arrays");
  return zip;
}

// Makes it the archive's current member.
unz_file_info64 find_array(const Zip& zip, std::string_view name) {
  constexpr std::string_view kSuffix = ".npy";
  std::vector<std::string> names;
  std::vector<char> path(1 << 16);
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 member{};
    if (status != UNZ_OK || unzGetCurrentFileInfo64(zip.get(), &member, path.data(), path.size(),
                                                    nullptr, 0, nullptr, 0) != UNZ_OK) {
      throw std::invalid_argument("its list of arrays is empty or damaged");
    }
    const std::string_view file(path.data(), member.size_filename);
    if (!file.ends_with(kSuffix)) continue;
    if (names.emplace_back(file.substr(0, file.size() - kSuffix.size())) == name) return member;
  }
  if (names.empty()) {
    throw std::invalid_argument(
        "a zip archive with no .npy file in it. Save PyTorch's tensors as .safetensors");
  }
  throw std::invalid_argument(descriptor::unknown_name(
      "tensor", name, std::vector<std::string_view>(names.begin(), names.end())));
}

// The bytes of an archive's open member.
class MemberBuffer : public std::streambuf {
 public:
  explicit MemberBuffer(const Zip& zip) : zip_(zip) {}

 private:
  int_type underflow() override {
    const int bytes = unzReadCurrentFile(zip_.get(), chunk_.data(), chunk_.size());
    if (bytes < 0) throw std::invalid_argument("damaged: it cannot be decompressed");
    setg(chunk_.data(), chunk_.data(), chunk_.data() + bytes);
    return bytes == 0 ? traits_type::eof() : traits_type::to_int_type(chunk_[0]);
  }

  const Zip& zip_;
  std::array<char, 1 << 16> chunk_{};
};

}  // namespace

HostTensor read_npz(std::istream& stream, const WantedTensor& wanted) {
  const Zip zip = open_zip(stream);
  const unz_file_info64 member = find_array(zip, wanted.name);
  try {
    const bool is_encrypted = (member.flag & 1) != 0;
    if (is_encrypted ||
        (member.compression_method != 0 && member.compression_method != Z_DEFLATED)) {
      throw std::invalid_argument("encrypted, or compressed in a way that NumPy does not write");
    }
    if (unzOpenCurrentFile(zip.get()) != UNZ_OK) throw std::invalid_argument("damaged");
    MemberBuffer buffer(zip);
    std::istream npy(&buffer);
    npy.exceptions(std::ios::badbit);  // It would otherwise swallow the buffer's errors.
    HostTensor tensor = read_npy(npy, wanted.dtype, wanted.most_bytes);
    if (unzeof(zip.get()) != 1 || unzCloseCurrentFile(zip.get()) != UNZ_OK) {
      throw std::invalid_argument("damaged: its checksum is wrong");
    }
    return tensor;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(
        fmt::format("tensor {}: {}", descriptor::quote(wanted.name), error.what()));
  }
}

}  // namespace ks::cli
