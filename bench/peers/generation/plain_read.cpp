// Reads memory as fast as we know how, for a measure of its bandwidth.

#include <cstddef>
#include <cstdint>

namespace {
using Line = std::uint64_t __attribute__((vector_size(64)));
constexpr std::size_t lines_ahead = 16;
}  // namespace

// A core has more loads in flight if it reads several far-apart streams at once.
extern "C" std::uint64_t plain_read(const Line* lines, std::size_t count, std::size_t streams) {
  const std::size_t length = count / streams;
  std::uint64_t total = 0;
#pragma omp parallel reduction(+ : total)
  {
    Line sum{};
#pragma omp for
    for (std::size_t at = 0; at < length; ++at) {
      for (std::size_t stream = 0; stream < streams; ++stream) {
        const Line* line = lines + (stream * length) + at;
        __builtin_prefetch(line + lines_ahead, 0, 2);
        sum += *line;
      }
    }
    for (int lane = 0; lane < 8; ++lane) total += sum[lane];
  }
  return total;
}
