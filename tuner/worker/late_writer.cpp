#include "tuner/worker/late_writer.h"

#include <array>
#include <cstdint>

namespace ks {
namespace {

// So few leave most of the device to the next kernel.
constexpr int kWritingBlocks = 8;
constexpr int kWritingThreads = 256;

// Its arguments are a table with each buffer's start and end, and the table's own end. It sleeps
// for 200 us, in which the host launches the next kernel. As PTX it needs no NVRTC.
constexpr const char* kLateWriter = R"(
.version 7.8
.target sm_90
.address_size 64
.visible .entry kernsmith_kernel(.param .align 8 .b8 arguments[16]) {
  .reg .pred %more;
  .reg .u32 %block, %blocks, %threads, %thread;
  .reg .u64 %entry, %last, %deadline, %now, %at, %end, %low, %high;
  griddepcontrol.launch_dependents;
  mov.u64 %deadline, %globaltimer;
  add.u64 %deadline, %deadline, 200000;
sleep:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %more, %now, %deadline;
  @%more bra sleep;
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %threads, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  mul.lo.u32 %threads, %blocks, %threads;
  ld.param.u64 %entry, [arguments];
  ld.param.u64 %last, [arguments+8];
buffer:
  setp.lt.u64 %more, %entry, %last;
  @!%more ret;
  ld.global.v2.u64 {%at, %end}, [%entry];
  add.u64 %entry, %entry, 16;
  mad.wide.u32 %at, %thread, 16, %at;
chunk:
  setp.lt.u64 %more, %at, %end;
  @!%more bra buffer;
  ld.global.v2.u64 {%low, %high}, [%at];
  not.b64 %low, %low;
  not.b64 %high, %high;
  st.global.v2.u64 [%at], {%low, %high};
  mad.wide.u32 %at, %threads, 16, %at;
  bra chunk;
})";

}  // namespace

LateWriter::LateWriter(Device& device, const std::vector<std::span<std::byte>>& buffers)
    : module_(device.load({.code = kLateWriter, .ptx = kLateWriter})) {
  std::vector<std::uint64_t> bounds;
  for (const std::span<std::byte> buffer : buffers) {
    const auto start = reinterpret_cast<std::uint64_t>(buffer.data());
    bounds.insert(bounds.end(), {start, start + buffer.size()});
  }
  table_bytes_ = std::span(bounds).size_bytes();
  table_ = device.allocate(table_bytes_);
  device.upload(table_.get(), bounds.data(), table_bytes_);
}

void LateWriter::launch() const {
  const auto table = reinterpret_cast<std::uint64_t>(table_.get());
  module_->launch({.tasks = kWritingBlocks, .threads = kWritingThreads},
                  std::array<std::uint64_t, 2>{table, table + table_bytes_}, nullptr);
}

}  // namespace ks
