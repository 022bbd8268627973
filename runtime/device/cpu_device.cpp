#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "runtime/compile/instruction_set.h"
#include "runtime/device/backends.h"
#include "runtime/device/executor.h"
#include "runtime/device/parallel_for.h"
#include "runtime/support/lazy.h"
#include "runtime/support/shared_library.h"
#include "runtime/support/system.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace ks {
namespace {

// The start of a file in /sys. Empty if it is not there.
std::string system_fact(const std::string& path) {
  if (!is_file(path)) return "";
  const std::string text = File::open(path).read(0, 64);
  return text.substr(0, text.find('\n'));
}

std::string processor_name() {
#ifdef __x86_64__
  std::array<unsigned, 13> words{};
  for (unsigned part = 0; part < 3; ++part) {
    unsigned* word = &words[part * 4];
    __cpuid(0x80000002 + part, word[0], word[1], word[2], word[3]);
  }
  std::string name = reinterpret_cast<const char*>(words.data());
#else
  std::string name = system_fact("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
#endif
  name.erase(name.find_last_not_of(' ') + 1);
  name.erase(0, name.find_first_not_of(' '));
  return name.empty() ? "CPU" : name;
}

// What one core can reach. On processors with several dies, sysconf gives the sum of them all.
std::int64_t last_level_cache_bytes() {
  for (const int level : {3, 2}) {
    const std::string kib =
        system_fact(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", level));
    if (const std::int64_t size = std::strtoll(kib.c_str(), nullptr, 10)) return size << 10;
  }
  return Target().cache_bytes;
}

Memory allocate_host(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  const bool is_huge = bytes >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, is_huge ? kHugePage : 256, std::max<std::size_t>(bytes, 1)) != 0) {
    throw DeviceUnavailable(fmt::format("out of memory: cannot allocate {} bytes", bytes));
  }
  // Weights stream faster without a TLB miss every 4 KB. A kernel that refuses does no harm.
  if (is_huge) madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(block), std::free};
}

// One block for each calling thread, shared by all programs. It is kept, so that a warm call meets
// no page fault, until calls have long had no use for most of it.
class ThreadWorkspace final : public Allocator {
 public:
  void* allocate(std::size_t bytes, Stream /*stream*/) override {
    constexpr std::size_t kAlwaysKept = 64 << 20;
    constexpr int kMostSmallCalls = 4096;
    thread_local Memory block;
    thread_local std::size_t capacity = 0;
    thread_local int small_calls = 0;
    small_calls = capacity > kAlwaysKept && bytes < capacity / 4 ? small_calls + 1 : 0;
    if (bytes > capacity || small_calls > kMostSmallCalls) {
      block.reset();
      capacity = 0;
      block = allocate_host(bytes + bytes / 8);
      capacity = bytes + bytes / 8;
      small_calls = 0;
    }
    return block.get();
  }

  void release(void* /*block*/, Stream /*stream*/) noexcept override {}
};

// Kernels name no libraries, which would tie a bundle to their versions. They look in the global
// scope, where ours need not be if the host opened us by dlopen.
void provide_libraries(const Binary& binary) {
  [[maybe_unused]] static const void* const libm = dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
  // Bundles from version 0.1.0 were compiled with exceptions.
  if (binary.code.find("__gxx_personality_v0") == std::string::npos) return;
  [[maybe_unused]] static const void* const cxx = dlopen("libstdc++.so.6", RTLD_NOW | RTLD_GLOBAL);
}

// `threads` is the count that a device was opened with.
int team_size(int threads) { return threads > 0 ? threads : available_threads(); }

class CpuModule final : public Module {
 public:
  CpuModule(const Binary& binary, int threads)
      : library_(SharedLibrary::from_memory(binary.code)), threads_(threads) {
    library_.bind(entry_, kEntryPoint);
  }

  void launch(const Grid& grid, std::span<const std::uint64_t> arguments,
              Stream /*stream*/) const override {
    parallel_for(grid, team_size(threads_), entry_, arguments.data());
  }

  RangeFunction* entry() const { return entry_; }

 private:
  SharedLibrary library_;
  RangeFunction* entry_ = nullptr;
  int threads_;
};

class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(int threads) : threads_(threads) {}

  void run(std::span<const Command> commands, const std::int32_t* fault_word,
           Stream /*stream*/) override {
    loops_.clear();
    bool waits = false;
    for (const Command& command : commands) {
      waits |= command.waits;
      if (command.grid.is_empty()) continue;
      loops_.emplace_back(command.grid, static_cast<const CpuModule*>(command.module)->entry(),
                          command.arguments.data(), std::exchange(waits, false));
    }
    parallel_for(loops_, team_size(threads_), fault_word);
  }

 private:
  int threads_;
  std::vector<ParallelLoop> loops_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads) {
    static const std::string name = processor_name();
    static const std::int64_t cache_bytes = last_level_cache_bytes();
    const InstructionSet& instructions = host_instruction_set();
    info_ = {.name = "cpu",
             .model = fmt::format("{} ({})", name, instructions.name),
             .target = instructions.applied_to(
                 {.processors = team_size(threads), .cache_bytes = cache_bytes}),
             .instruction_set = std::string(instructions.architecture)};
  }

  const DeviceInfo& info() const override { return info_; }
  const Compiler& compiler() const override { return *compiler_; }

  int callers_processors() const override { return team_size(threads_); }

  Memory allocate(std::size_t bytes) override { return allocate_host(bytes); }
  void upload(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override { upload(to, from, bytes); }
  void fill(void* to, std::uint8_t value, std::size_t bytes) override {
    if (bytes > 0) std::memset(to, value, bytes);
  }
  Allocator& workspace() override { return workspace_; }

  FaultWord make_fault_word() override {
    auto word = std::make_shared<std::int32_t>(0);
    return {.host = word, .device = word.get()};
  }

  std::shared_ptr<const Module> load(const Binary& binary) override {
    provide_libraries(binary);
    return std::make_shared<CpuModule>(binary, threads_);
  }

  std::unique_ptr<Executor> make_executor() override {
    return std::make_unique<CpuExecutor>(threads_);
  }

  void synchronize(Stream /*stream*/) override {}

  std::vector<double> time(const std::function<void()>& work,
                           const TimingOptions& options) override {
    using Clock = std::chrono::steady_clock;
    std::vector<double> seconds;
    for (int sample = 0; sample < options.samples; ++sample) {
      if (options.flush_cache) flush_cache();
      const Clock::time_point start = Clock::now();
      for (int run = 0; run < options.batch; ++run) work();
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count() /
                        options.batch);
    }
    return seconds;
  }

 private:
  // Reads, because written lines would leave their write-back to whatever is timed next.
  void flush_cache() const {
    const std::vector<char>& filler =
        filler_.get([&] { return std::vector<char>(2 * info_.target.cache_bytes, 1); });
    const auto touch = [](const void* data, std::int64_t begin, std::int64_t end) {
      for (std::int64_t line = begin; line < end; ++line) {
        [[maybe_unused]] const char byte = static_cast<const volatile char*>(data)[line * 64];
      }
    };
    parallel_for({.tasks = std::ssize(filler) / 64, .threads = 0, .tile = 4096},
                 info_.target.processors, touch, filler.data());
  }

  int threads_;
  DeviceInfo info_;
  std::shared_ptr<const Compiler> compiler_ = host_compiler();
  ThreadWorkspace workspace_;
  Lazy<std::vector<char>> filler_;
};

}  // namespace

std::shared_ptr<Device> make_cpu_device(int threads) {
  return std::make_shared<CpuDevice>(threads);
}

}  // namespace ks
