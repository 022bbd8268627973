#include "codegen/reference/estimate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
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

// Of a sample of the elements that are finite and not zero.
double median_size(const HostTensor& values) {
  constexpr std::int64_t kSample = 4096;
  std::vector<double> sizes;
  // An odd step does not stay in one column.
  for (std::int64_t i = 0; i < values.size(); i += values.size() / kSample | 1) {
    const double size = std::abs(values.get(i).real());
    if (size > 0 && std::isfinite(size)) sizes.push_back(size);
  }
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

bool is_near(Scalar got, Scalar wanted, double absolute, double relative) {
  // A double cannot tell all 64-bit integers apart.
  const auto exactly = [](Scalar value) -> long double {
    if (is_floating(value.dtype())) return value.real();
    return is_a(value.dtype(), kSigned) ? static_cast<long double>(value.integer()) : value.bits();
  };
  return std::isfinite(exactly(wanted)) &&
         std::abs(exactly(got) - exactly(wanted)) <= absolute + relative * std::abs(wanted.real());
}

}  // namespace

std::optional<std::string> mismatch(const HostTensor& got, const Estimate& expected,
                                    const std::optional<Tolerance>& tolerance) {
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
  const double absolute = !tolerance            ? 0
                          : tolerance->absolute ? *tolerance->absolute
                                                : tolerance->relative * median_size(value);
  std::int64_t first = 0;
  std::int64_t wrong = 0;
  for (std::int64_t i = got.size(); i-- > 0;) {
    const Interval seen = ranking.point(got_bits(i));
    const Interval allowed = ranking.get(expected, i).interval;
    if (seen.nan ? allowed.nan : allowed.contains(seen.low)) continue;
    if (tolerance && is_near(got.get(i), value.get(i), absolute, tolerance->relative)) continue;
    first = i;
    ++wrong;
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("at {}: got {}, expected {}; {} of {} elements are wrong",
                     index_text(first, got.shape), value_text(got.dtype, got_bits(first)),
                     element_text(ranking, ranking.get(expected, first)), wrong, got.size());
}

}  // namespace ks::reference
