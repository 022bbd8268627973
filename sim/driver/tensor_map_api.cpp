// Entry points that describe tensors to the TMA unit.
#include <algorithm>
#include <cstring>

#include "sim/device/tensor_map.h"
#include "sim/driver/driver.h"

namespace ks::sim {
namespace {

void store_checked(const Driver& driver, const TensorMap& map, void* to) {
  const int sm = driver.current().card.sm;
  require(sm >= 90, Status::NotSupported, {"sm_", sm, " has no tensor maps"});
  require(to != nullptr && reinterpret_cast<uintptr_t>(to) % 64 == 0, Status::InvalidValue,
          {"a tensor map must be aligned to 64 bytes"});
  const std::string objection = map.address == 0 ? "the address is null" : map.objection();
  require(objection.empty(), Status::InvalidValue, {"tensor map: ", objection});
  require(map.unsupported().empty(), Status::NotSupported,
          {"the simulator has no tensor maps with ", map.unsupported()});
  std::memcpy(to, &map, sizeof map);
}

uint8_t clamped(unsigned value) { return static_cast<uint8_t>(std::min(value, 255U)); }

}  // namespace

KS_DRIVER_API cuTensorMapEncodeTiled(void* result, unsigned type, unsigned rank, uint64_t address,
                                     const uint64_t* sizes, const uint64_t* strides,
                                     const uint32_t* box, const uint32_t* steps,
                                     unsigned interleave, unsigned swizzle, unsigned promotion,
                                     unsigned fill) {
  return api([&](Driver& driver) {
    require(promotion <= 3, Status::InvalidValue, {"there is no L2 promotion ", promotion});
    TensorMap map{.address = address,
                  .last_axis = clamped(rank - 1),
                  .type = clamped(type),
                  .interleave = clamped(interleave),
                  .swizzle = clamped(swizzle),
                  .fills_with_nan = clamped(fill)};
    for (unsigned axis = 0; axis < std::min(rank, TensorMap::kMaxRank); ++axis) {
      map.sizes[axis] = (&out(sizes))[axis];
      map.box[axis] = (&out(box))[axis];
      map.steps[axis] = (&out(steps))[axis];
      if (axis > 0) map.strides[axis - 1] = (&out(strides))[axis - 1];
    }
    store_checked(driver, map, result);
  });
}

KS_DRIVER_API cuTensorMapReplaceAddress(void* encoded, uint64_t address) {
  return api([&](Driver& driver) {
    auto map = read_as<TensorMap>(&out(static_cast<const std::byte*>(encoded)));
    map.address = address;
    store_checked(driver, map, encoded);
  });
}

}  // namespace ks::sim
