#include "codegen/reference/ranking.h"

namespace ks::reference {

Ranking::Ranking(DType dtype)
    : dtype_(dtype),
      bytes_(size_of(dtype)),
      floating_(is_floating(dtype)),
      // A float with no sign ranks as if it had a clear one above its bits.
      sign_(std::uint64_t{1} << (8 * bytes_ - (dtype == DType::Float8E8M0 ? 0 : 1))),
      flip_(is_a(dtype, kSigned) ? sign_ : 0),
      bias_(dtype == DType::UInt64 ? sign_ : flip_) {
  lowest_ = rank(identity_of(Op::Maximum, dtype).bits());
  highest_ = rank(identity_of(Op::Minimum, dtype).bits());
}

void Ranking::add_bounds(Estimate& exact) const {
  const std::int64_t count = exact.value.size();
  exact.bounds.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    exact.bounds.push_back(point(load_bits(exact.value.bytes.data(), bytes_, i)));
  }
}

}  // namespace ks::reference
