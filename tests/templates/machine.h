#pragma once

// The compilers and instruction sets that packet code is tested under.

#include <array>
#include <cstddef>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

namespace ks::packet_test {

using Bytes = std::vector<std::byte>;
using Runner =
    std::function<void(int which, int packets, const std::array<Bytes, 3>& inputs, Bytes& out)>;

struct Machine {
  enum class Kind { Portable, Avx2, WideAvx2, Avx512, Cuda };  // WideAvx2 has 64-byte registers.

  std::string name;
  Kind kind;
  int packet_bytes;     // The largest to try, since compile time grows with it.
  int one_case_in = 1;  // It takes only a sample of the cases.
  bool clang = false;   // Else the compiler that built this test.
  int sm = 0;
  int seed = 0;

  bool is_cuda() const { return kind == Kind::Cuda; }
  std::string why_unavailable() const;
  // One kernel from the bodies of its cases. Null if this processor lacks the instructions.
  Runner compile(const std::vector<std::string>& bodies) const;
};

inline std::ostream& operator<<(std::ostream& out, const Machine& machine) {
  return out << machine.name;
}

std::vector<Machine> quick_machines();
std::vector<Machine> slow_machines();

}  // namespace ks::packet_test
