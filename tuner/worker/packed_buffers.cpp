#include "tuner/worker/packed_buffers.h"

#include "runtime/program/repacking.h"
#include "runtime/program/staging.h"

namespace ks {

Step with_repacked_constants(const Pipeline& pipeline, const Step& step) {
  Step whole = step;
  for (const Step& repacking : repacking_for(pipeline, step)) {
    for (const Binding& binding : repacking.bindings) {
      if (binding.before != kNoNode) whole.bindings.push_back(binding);
    }
  }
  return whole;
}

std::map<int, HostTensor> packed_buffers(Device& device, const Pipeline& pipeline, const Step& step,
                                         const DimValues& dims, std::span<const Binary> binaries,
                                         const reference::NodeValues& given) {
  constexpr std::uint8_t kPoison = 0xff;  // What is left unwritten reads as NaN.
  std::map<int, HostTensor> packed;
  auto binary = binaries.begin();
  for (const Step& repacking : repacking_for(pipeline, step)) {
    std::map<int, DeviceTensor> written;
    std::vector<DeviceTensor> read;
    std::vector<void*> addresses;
    for (const Binding& binding : repacking.bindings) {
      const Buffer& buffer = pipeline.buffers[binding.buffer];
      if (buffer.role == Buffer::Role::Packed) {
        const DeviceTensor room(device, DType::UInt8, {pipeline.packed[buffer.index]}, {});
        device.fill(room.data(), kPoison, room.bytes());
        addresses.push_back(written.emplace(buffer.index, room).first->second.data());
      } else {
        const HostTensor& values = given.at(binding.before);
        read.emplace_back(device, values.dtype, values.shape, evaluate(buffer.strides, dims));
        read.back().write(values);
        addresses.push_back(read.back().data());
      }
    }
    const StepVariant variant = render_repacking(repacking, device.target(), dims);
    repack(device, repacking, variant.rendered, *device.load(*binary++), dims, addresses);
    for (const auto& [index, tensor] : written) packed[index] = tensor.read();
  }
  return packed;
}

}  // namespace ks
