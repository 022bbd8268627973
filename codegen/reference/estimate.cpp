#include "codegen/reference/estimate.h"

#include <fmt/core.h>

#include <cstring>

#include "codegen/reference/ranking.h"

namespace ks::reference {
namespace {

std::string list_text(const std::vector<std::int64_t>& numbers) {
  std::string text;
  for (const std::int64_t number : numbers) {
    text += (text.empty() ? "" : ", ") + std::to_string(number);
  }
  return "[" + text + "]";
}

std::string index_text(std::int64_t position, std::vector<std::int64_t> shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t size = shape[axis];
    shape[axis] = position % size;
    position /= size;
  }
  return list_text(shape);
}

std::string value_text(DType dtype, std::uint64_t bits) {
  const Scalar value = Scalar::from_bits(dtype, bits);
  if (dtype == DType::Float64) return fmt::format("{}", value.real());
  if (is_floating(dtype)) return fmt::format("{}", static_cast<float>(value.real()));
  return is_a(dtype, kSigned) ? std::to_string(value.integer()) : std::to_string(bits);
}

std::string element_text(const Ranking& ranking, const Element& element) {
  const Interval& interval = element.interval;
  std::string text = value_text(ranking.dtype(), element.bits);
  if (interval.is_point()) return text;
  return fmt::format(
      "{} ({} to {}{})", text, value_text(ranking.dtype(), ranking.bits(interval.low)),
      value_text(ranking.dtype(), ranking.bits(interval.high)), interval.nan ? ", or nan" : "");
}

}  // namespace

std::optional<std::string> mismatch(const HostTensor& got, const Estimate& expected) {
  const HostTensor& value = expected.value;
  if (got.dtype != value.dtype || got.shape != value.shape) {
    return fmt::format("got {}{}, expected {}{}", name_of(got.dtype), list_text(got.shape),
                       name_of(value.dtype), list_text(value.shape));
  }
  if (got.bytes.empty() ||
      std::memcmp(got.bytes.data(), value.bytes.data(), got.bytes.size()) == 0) {
    return std::nullopt;
  }

  const Ranking ranking(got.dtype);
  const auto got_bits = [&](std::int64_t i) {
    return load_bits(got.bytes.data(), ranking.bytes(), i);
  };
  std::int64_t first = 0;
  std::int64_t wrong = 0;
  for (std::int64_t i = got.size(); i-- > 0;) {
    const Interval seen = ranking.point(got_bits(i));
    const Interval allowed = ranking.get(expected, i).interval;
    if (seen.nan ? allowed.nan : allowed.contains(seen.low)) continue;
    first = i;
    ++wrong;
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("at {}: got {}, expected {}; {} of {} elements are wrong",
                     index_text(first, got.shape), value_text(got.dtype, got_bits(first)),
                     element_text(ranking, ranking.get(expected, first)), wrong, got.size());
}

}  // namespace ks::reference
