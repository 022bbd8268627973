#pragma once

#include "runtime/program/staging.h"
#include "runtime/support/shared_library.h"
#include "sandbox.h"
#include "support/harness.h"

namespace ks::test {

constexpr unsigned kNonBlocking = 1;
constexpr int kGlobalMode = 0;

// Two kernels with workspace between them. On a constant x, each result is -7 * x.
inline const std::string kTwoSteps = from_script(R"(
  x = input(dtype=float32, shape=[8, 4])
  columns = sum(x, dim=0)
  shifted = sub(x, columns)
  rows = amax(shifted, dim=1)
  output(rows))");

struct Tensors {
  static constexpr int kRows = 8;

  Tensors(Device& device, double value)
      : x(device, DType::Float32, {kRows, 4}, {}), y(device, DType::Float32, {kRows}, {}) {
    set(value);
    device.fill(y.data(), 0, y.bytes());
  }

  void set(double value) {
    x.write(shaped({kRows, 4}, reals(DType::Float32, std::vector(kRows * 4UL, value))));
  }
  void pass_to(const Program& program, Stream stream) const {
    program.run({.inputs = {{x.view()}}, .outputs = {{y.view()}}, .stream = stream});
  }
  std::vector<double> result() const { return reals_of(y.read()); }

  DeviceTensor x;
  DeviceTensor y;
};

// The test is the host: it makes the device's primary context current on its own thread only.
class Streams : public DeviceTest {
 protected:
  void SetUp() override {
    if (!on.target().is_cuda()) GTEST_SKIP() << "the cpu has no streams";
    driver_ = SharedLibrary::open(on.info().estimated ? simulator_path() : "libcuda.so.1");
    const Memory probe = on.allocate(1);
    constexpr int kOrdinalOfPointer = 9;
    int ordinal = 0;
    cu("cuPointerGetAttribute", &ordinal, kOrdinalOfPointer, probe.get());
    cu("cuDevicePrimaryCtxRetain", &context, ordinal);
    cu("cuCtxPushCurrent_v2", context);
  }
  void TearDown() override {
    if (context) cu("cuCtxPopCurrent_v2", &context);
  }

  template <typename... Arguments>
  void cu(const char* name, Arguments... arguments) const {
    EXPECT_EQ(driver_->find<int(Arguments...)>(name)(arguments...), 0) << name;
  }

  Stream new_stream() const {
    Stream stream = nullptr;
    cu("cuStreamCreate", &stream, kNonBlocking);
    return stream;
  }

  // Returns an executable graph of what `work` queues on the stream. The mode is PyTorch's.
  void* capture(Stream stream, const std::function<void()>& work) const {
    void* graph = nullptr;
    void* executable = nullptr;
    cu("cuStreamBeginCapture_v2", stream, kGlobalMode);
    EXPECT_NO_THROW(work());
    cu("cuStreamEndCapture", stream, &graph);
    cu("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
    return executable;
  }

  void replay(void* graph, Stream stream) const {
    cu("cuGraphLaunch", graph, stream);
    cu("cuStreamSynchronize", stream);
  }

  Program compile(const std::string& descriptor) const {
    return {descriptor, shared_device(device()), {.store = private_store(), .frozen = true}};
  }

  // Leaves so many destroyed programs that the device frees them.
  void force_freeing() const {
    for (int k = 0; k < 100; ++k) on.retire(nullptr);
    on.free_retired();
  }

  Device& on = *shared_device(device());
  void* context = nullptr;

 private:
  std::optional<SharedLibrary> driver_;
};

}  // namespace ks::test
