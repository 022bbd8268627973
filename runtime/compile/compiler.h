#pragma once

#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include "codegen/render/amalgamate.h"
#include "codegen/render/target.h"

namespace ks {

struct UserCode;
struct UserUnit;

struct Binary {
  std::string code;  // A cubin, or a shared object.
  std::string ptx;   // CUDA only.
  std::string log;
};

// A user's __global__ function cannot be wrapped, so its name goes in a comment that ends the PTX.
void set_entry_point(Binary& binary, std::string_view name);
std::string entry_point_of(const Binary& binary);  // kEntryPoint, unless another is set.

// A user's source does not compile.
struct SourceError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Turns a kernel's source into code for one architecture. Thread-safe. The tool behind it is looked
// for on first use, and std::runtime_error says what to install if there is none.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // Everything but the source that decides the binary: the tool's build, its options and the
  // architecture. It holds no path or time, and is found without starting the tool.
  virtual std::string identity() const = 0;
  // What else decides that of a user's source: other options, and the libraries' headers.
  virtual std::string identity_for(const UserCode& code) const = 0;
  // The tool's version and path, for people.
  virtual std::string description() const = 0;
  // The source may include templates. Throws std::runtime_error, with the tool's log, if it does
  // not compile, or a stop cuts it short. With `user`, that is a SourceError.
  Binary compile(std::string_view source, const std::stop_token& stop = {},
                 const UserUnit* user = nullptr) const {
    return compile_whole(amalgamate(source), user, stop);
  }

 private:
  virtual Binary compile_whole(std::string_view source, const UserUnit* user,
                               const std::stop_token& stop) const = 0;
};

// NVRTC for exactly this architecture (90 for sm_90). Needs no device.
std::shared_ptr<const Compiler> cuda_compiler(int sm);
// The newest NVRTC that a driver (13000 for CUDA 13.0) can serve. For a GPU that is newer than
// NVRTC, it compiles for the nearest older architecture.
std::shared_ptr<const Compiler> cuda_compiler_for_driver(int sm, int driver_version);
// KERNSMITH_CXX, else a compiler on PATH, for this machine's instruction set.
std::shared_ptr<const Compiler> host_compiler();

// A typical GPU of an architecture, for generating code with no device at hand.
Target typical_cuda_target(int sm);

// What ptxas gave a CUDA kernel. All zero for the CPU.
struct Resources {
  int registers = 0;     // In a thread.
  int spill_bytes = 0;   // Stored by a thread.
  int stack_bytes = 0;   // In a thread.
  int shared_bytes = 0;  // In a block.
};
Resources resources_of(const Binary& binary);

// The one architecture that runs the binary (90 for sm_90a), or 0 if later ones do too.
int exact_architecture_of(const Binary& binary);

// The share of a multiprocessor's threads that blocks of `threads` can keep resident, from 0 to 1.
double occupancy(int sm, const Resources& resources, int threads);

}  // namespace ks
