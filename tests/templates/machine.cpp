#include "machine.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <sstream>
#include <stdexcept>

#include "codegen/render/amalgamate.h"
#include "runtime/device/device.h"
#include "runtime/support/command.h"
#include "runtime/support/system.h"

namespace ks::packet_test {
namespace {

using Kind = Machine::Kind;

constexpr const char* kCpuPrelude = R"(#include "cpu/math.h"
#define KS_FOR_EACH_PACKET(q, packets) for (int q = 0; q < packets; ++q)
#define KS_CASE static __attribute__((noinline))
#define KS_ENTRY
)";

constexpr const char* kCudaPrelude = R"(#include "cuda/math.h"
#define KS_FOR_EACH_PACKET(q, packets) if (const int q = blockIdx.x * 32 + threadIdx.x; q < packets)
#define KS_CASE static __device__ __noinline__
#define KS_ENTRY __global__
)";

struct Args {
  const void *a, *b, *c;
  void* out;
  std::int64_t which;
};

std::string kernel_source(const char* prelude, const std::vector<std::string>& bodies) {
  std::string source = prelude;
  source += "namespace ks {\nstruct Args { const void *a, *b, *c; void* out; int64 which; };\n";
  std::string calls;
  for (std::size_t k = 0; k < bodies.size(); ++k) {
    source += fmt::format("KS_CASE void case{}(Args args) {{\n{}\n}}\n", k, bodies[k]);
    calls += fmt::format("case {0}: return case{0}(args);\n", k);
  }
  source += "extern \"C\" KS_ENTRY void kernsmith_kernel(Args args) {\nswitch (args.which) {\n";
  return amalgamate(source + calls + "}\n}\n}\n");
}

std::string find_clang() {
  for (const std::string& folder : search_path("PATH")) {
    if (is_file(folder + "/clang++")) return folder + "/clang++";
  }
  return "";
}

bool processor_runs([[maybe_unused]] Kind kind) {
#ifdef __x86_64__
  if (kind == Kind::Avx512) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  }
  if (kind != Kind::Portable) return __builtin_cpu_supports("avx2");
#endif
  return true;
}

// A copy of `bytes` that ends at, or else starts at, a page that may not be touched.
std::shared_ptr<std::byte> fenced_copy(const Bytes& bytes, bool at_end) {
  const std::size_t page = getpagesize();
  const std::size_t inner = (bytes.size() + page - 1) / page * page;
  const std::size_t outer = inner + 2 * page;
  void* mapping = mmap(nullptr, outer, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw_errno("mmap");
  std::byte* begin = static_cast<std::byte*>(mapping) + page;
  mprotect(begin, inner, PROT_READ | PROT_WRITE);
  if (at_end) begin += inner - bytes.size();
  std::memcpy(begin, bytes.data(), bytes.size());
  return {begin, [=](std::byte*) { munmap(mapping, outer); }};
}

Runner compile_for_cpu(const Machine& machine, const std::string& source) {
  std::string flags =
      "-O2 -std=c++17 -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv "
      "-fno-strict-aliasing -Wno-psabi -nostdlib -shared -fPIC -pipe -x c++ - -lgcc";
  if (machine.kind != Kind::Portable) flags += " -mavx2 -mfma -mf16c";
  if (machine.kind == Kind::WideAvx2) flags += " -DKS_REGISTER_BYTES=64";
  if (machine.kind == Kind::Avx512) flags += " -mavx512f -mavx512bw -mavx512dq -mavx512vl";

  static int compiled = 0;
  const auto path = fmt::format("{}packets-{}-{}.so", testing::TempDir(), getpid(), compiled++);
  std::vector<std::string> command = {machine.clang ? find_clang() : KERNSMITH_TEST_CXX, "-o",
                                      path};
  std::istringstream words(flags);
  for (std::string word; words >> word;) command.push_back(word);
  const CommandResult result = run_command(command, source);
  if (!result.succeeded) throw std::runtime_error(result.output);

  const std::shared_ptr<void> library(dlopen(path.c_str(), RTLD_NOW), [](void* handle) {
    if (handle != nullptr) dlclose(handle);
  });
  unlink(path.c_str());
  if (!library) throw std::runtime_error(dlerror());
  if (!processor_runs(machine.kind)) return nullptr;
  return [library](int which, int /*packets*/, const std::array<Bytes, 3>& inputs, Bytes& out) {
    const auto a = fenced_copy(inputs[0], true);
    const auto b = fenced_copy(inputs[1], false);
    const auto result_bytes = fenced_copy(out, true);
    reinterpret_cast<void (*)(Args)>(dlsym(library.get(), "kernsmith_kernel"))(
        {a.get(), b.get(), inputs[2].data(), result_bytes.get(), which});
    std::memcpy(out.data(), result_bytes.get(), out.size());
  };
}

Runner compile_for_simulator(int sm, const std::string& source) {
  const auto device = open_device(fmt::format("sim:sm_{}", sm));
  const auto module = device->load(device->compiler().compile(source));
  return [=](int which, int packets, const std::array<Bytes, 3>& inputs, Bytes& out) {
    std::vector<Memory> memory;
    std::vector<std::uint64_t> arguments;
    for (const Bytes& bytes : {inputs[0], inputs[1], inputs[2], out}) {
      memory.push_back(device->allocate(bytes.size()));
      device->upload(memory.back().get(), bytes.data(), bytes.size());
      arguments.push_back(reinterpret_cast<std::uint64_t>(memory.back().get()));
    }
    arguments.push_back(which);
    module->launch({.tasks = (packets + 31) / 32, .threads = 32}, arguments, nullptr);
    device->download(out.data(), memory.back().get(), out.size());
  };
}

}  // namespace

std::string Machine::why_unavailable() const {
#ifndef __x86_64__
  if (kind != Kind::Portable && !is_cuda()) return "this is not an x86 processor";
#endif
  return clang && find_clang().empty() ? "clang++ is not installed" : "";
}

Runner Machine::compile(const std::vector<std::string>& bodies) const {
  return is_cuda() ? compile_for_simulator(sm, kernel_source(kCudaPrelude, bodies))
                   : compile_for_cpu(*this, kernel_source(kCpuPrelude, bodies));
}

std::vector<Machine> quick_machines() {
  std::vector<Machine> machines = {
      {"Avx2", Kind::Avx2, 64},
      {"Portable", Kind::Portable, 32, 3},
      {"WideAvx2", Kind::WideAvx2, 128, 5},
      {"Avx512", Kind::Avx512, 128, 7},
      {"ClangAvx2", Kind::Avx2, 64, 7, true},
      {"ClangAvx512", Kind::Avx512, 128, 11, true},
      {"Sm90", Kind::Cuda, 16, 1, false, 90},
      {"Sm75", Kind::Cuda, 16, 7, false, 75},
  };
  for (std::size_t i = 0; i < machines.size(); ++i) machines[i].seed = static_cast<int>(i);
  return machines;
}

std::vector<Machine> slow_machines() {
  std::vector<Machine> machines = quick_machines();
  machines.push_back({"ClangPortable", Kind::Portable, 32, 1, true});
  machines.push_back({"Sm80", Kind::Cuda, 16, 1, false, 80});
  machines.push_back({"Sm120", Kind::Cuda, 16, 1, false, 120});
  for (Machine& machine : machines) {
    machine.packet_bytes *= 4;
    machine.one_case_in = 1;
    machine.seed += 100;
  }
  return machines;
}

}  // namespace ks::packet_test
