#pragma once

// The start of a NumPy .npy file, in versions 1 to 3 of the format.

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace ks {

struct NpyHeader {
  std::string descr;  // A byte order, a kind and a size, such as "<f4".
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
};

// Leaves the stream at the first element. Throws std::invalid_argument.
NpyHeader read_npy_header(std::istream& stream);

std::string encode(const NpyHeader& header);

}  // namespace ks
