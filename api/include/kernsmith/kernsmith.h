// Kernsmith's C++ API (docs/library.md).
//
// Bad input throws std::invalid_argument, and a failure of the machine or its tools throws
// std::runtime_error. Either message says what to change.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#define KERNSMITH_API __attribute__((visibility("default")))

// The inner name changes whenever a struct does, so that a stale binary fails to load.
namespace kernsmith::inline v2 {

KERNSMITH_API std::string_view version();

// Sends the process's warnings to `callback`, or with an empty one to standard error again. Any
// thread may call it, but only one at a time, and none once it has been replaced. It must not call
// Kernsmith, and what it throws is ignored.
KERNSMITH_API void set_log_callback(std::function<void(std::string_view message)> callback);

enum class DType : std::uint8_t {
  Bool,
  UInt8,
  Int8,
  UInt16,
  Int16,
  UInt32,
  Int32,
  UInt64,
  Int64,
  Float8E4M3,
  Float8E5M2,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Float8E8M0,
  Float4E2M1x2,  // An element is a byte that holds two.
};

// A CUstream or cudaStream_t, where null is the default stream. The CPU ignores it.
using Stream = void*;

// Refers to the caller's tensor, and owns nothing. `data` is on the program's device, except that a
// shape tensor's is on the host. A tensor declared as uint8x4 of shape S is UInt8 of shape S + [4].
// Only outputs and the inputs that a descriptor updates are written, so others may be read-only.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::Float32;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides = {};  // In elements. With none, it is contiguous.
};

// A tensor at given sizes, without its memory.
struct TensorLayout {
  DType dtype = DType::Float32;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::size_t bytes = 0;  // From its first element through its last.

  // The layout must outlive the view.
  TensorView view(void* data) const& { return {data, dtype, shape, strides}; }
  TensorView view(void* data) const&& = delete;
};

// What holds for a tensor at all sizes.
struct TensorInfo {
  std::string name;
  DType dtype = DType::Float32;
  bool is_shape_tensor = false;  // An input on the host, whose values set dims.
  bool is_written = false;       // An output, or an input that is updated in place.
};

struct DimInfo {
  std::string name;
  std::int64_t min = 0;
  std::int64_t opt = 0;
  std::int64_t max = 0;
};

struct DimValue {
  std::string name;
  std::int64_t value = 0;
};

// The value of an input that is "constant": true. It may have any strides and any address.
struct Constant {
  std::string name;
  TensorView tensor;          // On the host, whatever the program's device is,
  bool is_on_device = false;  // unless this says otherwise.
  // With none, the program copies what it needs. An owner promises that the elements stay as they
  // are while it lives, and the program may then hold it, and read them where they are.
  std::shared_ptr<const void> owner = {};
};

struct CompileOptions {
  // "cpu", "cuda[:N]" or "sim[:sm_XX]". Empty for "cuda" if there is a GPU, and else "cpu".
  std::string device = {};
  // The store's path. Empty for KERNSMITH_DB, and else $XDG_CACHE_HOME/kernsmith/kernels.db.
  std::string store = {};
  // Keeps the configs that it starts with, so that results repeat bit for bit. Leaves no jobs.
  bool frozen = false;
  std::vector<Constant> constants = {};
  // The paths of kernel files (docs/own-kernels.md), at most one for each target. Their source is
  // compiled and run, so trust them as you would a shared library.
  std::vector<std::string> kernels = {};
};

// Gives a call the memory for its intermediate values: at most one block, on the program's device
// and aligned to 256 bytes. On CUDA the block is released when the call's work has been queued on
// `stream`, so until that work is done it may serve only later work on that stream.
class Allocator {
 public:
  virtual ~Allocator() = default;
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;  // May throw, or return null.
  virtual void release(void* block, Stream stream) noexcept = 0;
};

struct RunOptions {
  Stream stream = nullptr;
  std::span<const DimValue> dims = {};  // Needed for those that no tensor settles.
  Allocator* allocator = nullptr;       // With none, Kernsmith uses memory of its own.
};

struct Counters {
  int kernels = 0;
  int compiles = 0;            // Binaries that a compiler made for this program.
  int cache_hits = 0;          // Binaries that came from the store.
  int tuned = 0;               // Kernels that had a tuned config in the latest call.
  std::int64_t fallbacks = 0;  // Calls that failed the guards of your own kernel.
};

// A descriptor, compiled for one device. Any number of threads may use it at once. Copies share it.
class KERNSMITH_API Program {
 public:
  // `descriptor` is the JSON text.
  explicit Program(std::string_view descriptor, const CompileOptions& options = {});

  // From a bundle that `kernsmith export` wrote, or a folder that Python's `kernsmith.export` did,
  // with no compiler or store. A bundle holds code, so trust it as you would a shared library.
  // `device` is as in CompileOptions. A folder has its own constants, which those given replace.
  static Program load(const std::string& path, const std::string& device = {},
                      std::span<const Constant> constants = {});
  static Program load(std::span<const std::byte> bundle, const std::string& device = {},
                      std::span<const Constant> constants = {});

  const std::string& device() const;  // In full: "cpu", "cuda:0", "sim:sm_80".
  const std::vector<DimInfo>& dims() const;
  const std::vector<TensorInfo>& inputs() const;  // Those that a call passes.
  const std::vector<TensorInfo>& outputs() const;
  // Those that are written are an export's state: the program keeps them, and each call updates
  // them.
  const std::vector<TensorInfo>& constants() const;
  std::vector<TensorLayout> constant_layouts() const;
  void* state(std::string_view name) const;  // On the device. It lasts as long as the program.

  // What the inputs must look like at these dims. Those left out have their opt size.
  std::vector<TensorLayout> input_layouts(std::span<const DimValue> dims = {}) const;
  // What the outputs must look like for these inputs. Only shape tensors need their data.
  std::vector<TensorLayout> output_layouts(std::span<const TensorView> inputs,
                                           std::span<const DimValue> dims = {}) const;

  // Tensors are in the descriptor's order. A call that is refused has written nothing. On the CPU
  // it returns when the work is done. On CUDA it queues the work, and the memory must outlast that.
  void run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
           const RunOptions& options = {}) const;
  // Waits for the stream. Throws for a fault in queued work, such as an index out of range.
  void synchronize(Stream stream = nullptr) const;

  Counters counters() const;

 private:
  struct State;
  Program() = default;

  std::shared_ptr<const State> state_;
};

// Memory on a device, for callers who have none of their own. Copies share it.
class KERNSMITH_API Buffer {
 public:
  // `device` is as in CompileOptions. The contents are undefined.
  Buffer(const std::string& device, std::size_t bytes);

  void* data() const;
  std::size_t size() const;

  // These copy the buffer's first bytes, after the work on the default stream, and wait for the
  // copy.
  void write(const void* from, std::size_t bytes);
  void read(void* to, std::size_t bytes) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct TuneOptions {
  std::string device = {};  // These two are as in CompileOptions.
  std::string store = {};
  std::vector<DimValue> dims = {};  // The sizes to tune at. Those left out have their opt size.
  double budget_seconds = 20;       // For all kernels together.
  std::vector<std::string> kernels = {};  // As in CompileOptions.
};

struct TunedKernel {
  std::string config;  // "block=256 unroll=2 width=16"
  double seconds = 0;
  double default_seconds = 0;
  bool estimated = false;        // The times come from the simulator's model, and not from a clock.
  std::string error;             // Why there is no winner. Empty if there is one.
  double generated_seconds = 0;  // Beside a kernel of your own: generated code's time for its work.
};

// Searches for the fastest config of each distinct kernel, in worker processes and on buffers of
// their own, and stores the winners. Programs that use the store adopt them within seconds.
KERNSMITH_API std::vector<TunedKernel> tune(std::string_view descriptor,
                                            const TuneOptions& options = {});

}  // namespace kernsmith::inline v2
