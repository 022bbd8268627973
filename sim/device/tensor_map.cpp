#include "sim/device/tensor_map.h"

#include "sim/base/error.h"

namespace ks::sim {
namespace {

// CUtensorMapDataType: six integers, f16, f32, f64, bf16, and three that are rounded or flushed.
constexpr std::array<uint8_t, 13> kElementBytes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
constexpr unsigned kFirstFloat = 6;
constexpr unsigned kFirstRounded = 10;

}  // namespace

unsigned TensorMap::element_bytes() const { return kElementBytes.at(type); }

std::string TensorMap::objection() const {
  if (last_axis >= kMaxRank) return "the rank must be from 1 to 5";
  if (type >= kElementBytes.size() || interleave > 2 || swizzle > 3 || fills_with_nan > 1)
    return "its data type, interleave, swizzle or fill is not one of sm_90";
  if (address % 16 != 0) return "the address must be a multiple of 16";
  for (unsigned axis = 0; axis <= last_axis; ++axis) {
    const auto about = [&](const char* rule) { return join({"on axis ", axis, ", ", rule}); };
    if (sizes[axis] == 0 || sizes[axis] > uint64_t{1} << 32)
      return about("the size must be from 1 to 2^32");
    if (axis > 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0))
      return about("the stride must be a multiple of 16 bytes, below 2^40");
    if (box[axis] == 0 || box[axis] > 256) return about("the box must be from 1 to 256");
    if (steps[axis] == 0 || steps[axis] > 8) return about("the element stride must be from 1 to 8");
  }
  const uint32_t row_bytes = box[0] * element_bytes();
  if (interleave == 0 && row_bytes % 16 != 0) return "a box's rows must be a multiple of 16 bytes";
  if (interleave == 0 && swizzle != 0 && row_bytes > swizzle_span())
    return "a box's rows must be no longer than the swizzle";
  if (fills_with_nan != 0 && type < kFirstFloat) return "integers cannot be filled with NaN";
  return {};
}

std::string TensorMap::unsupported() const {
  if (interleave != 0) return "interleaved layouts";
  if (type >= kFirstRounded) return "data types that are rounded or flushed on the way";
  if (swizzle != 0 && box[0] * element_bytes() != swizzle_span())
    return "rows shorter than the swizzle";
  return {};
}

}  // namespace ks::sim
