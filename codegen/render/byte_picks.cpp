#include "codegen/render/byte_picks.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <numeric>
#include <optional>
#include <span>

namespace ks {
namespace {

constexpr int kBlockBytes = 16;

struct Span {
  int low = INT_MAX;
  int high = -1;

  explicit Span(std::span<const int> bytes) {
    for (const int byte : bytes) {
      if (byte >= 0) low = std::min(low, byte), high = std::max(high, byte);
    }
  }
};

// Where a load of as many bytes must start, for these to need no shuffle.
std::optional<int> start_in_place(std::span<const int> bytes, int count) {
  std::optional<int> start;
  for (int i = 0; i < std::ssize(bytes); ++i) {
    if (bytes[i] < 0) continue;
    if (start && *start != bytes[i] - i) return std::nullopt;
    start = bytes[i] - i;
  }
  return start && *start >= 0 && *start + std::ssize(bytes) <= count ? start : std::nullopt;
}

// One load for each `stride` of the wanted bytes, if none needs more than `size` neighbours.
std::optional<BytePicks> load_for_each(const std::vector<int>& bytes, int count, int stride,
                                       int size) {
  if (size > count) return std::nullopt;
  const Span all(bytes);
  BytePicks picks{size};
  for (int at = 0; at < std::ssize(bytes); at += stride) {
    const std::span<const int> part = std::span(bytes).subspan(at, stride);
    const Span span(part);
    if (span.high >= 0 && span.high - span.low >= size) return std::nullopt;
    // Equal loads are one broadcast.
    const int low = span.high < 0 || all.high - all.low < size ? all.low : span.low;
    const std::optional<int> in_place = stride == size ? start_in_place(part, count) : std::nullopt;
    const int start = in_place.value_or(std::min(low, count - size));
    for (const int byte : part)
      picks.lanes.push_back(byte < 0 ? -1 : at / stride * size + byte - start);
    picks.starts.push_back(start);
  }
  return picks;
}

// Loads each aligned piece of `size` that holds a wanted byte. The last is moved back to `end`.
BytePicks load_pieces(const std::vector<int>& bytes, int size, int end) {
  const auto start_for = [&](int byte) { return std::min(byte / size * size, end - size); };
  BytePicks picks{size};
  for (const int byte : bytes) {
    if (byte >= 0) picks.starts.push_back(start_for(byte));
  }
  std::ranges::sort(picks.starts);
  picks.starts.erase(std::ranges::unique(picks.starts).begin(), picks.starts.end());
  for (const int byte : bytes) {
    const auto piece = std::ranges::find(picks.starts, start_for(byte));
    picks.lanes.push_back(
        byte < 0 ? -1 : static_cast<int>(piece - picks.starts.begin()) * size + byte - *piece);
  }
  picks.starts.resize(std::bit_ceil(picks.starts.size()), picks.starts.back());
  return picks;
}

BytePicks pick_from_zero(const std::vector<int>& bytes, int count) {
  const auto length = static_cast<int>(bytes.size());
  for (int size = length; size >= std::min(length, kBlockBytes); size /= 2) {
    const auto picks = load_for_each(bytes, count, size, size);
    if (picks && picks->are_in_place()) return *picks;
  }
  const int block = std::min(length, kBlockBytes);
  if (const auto picks = load_for_each(bytes, count, block, kBlockBytes)) return *picks;

  // Few and far apart, as the scales of several blocks are: the shortest loads that are enough.
  BytePicks best = load_pieces(bytes, 1, count);
  for (int size = 2; size <= std::min(count, 2 * kBlockBytes); size *= 2) {
    BytePicks next = load_pieces(bytes, size, count);
    if (next.starts.size() < best.starts.size()) best = std::move(next);
  }
  for (const int size : {8, 4, 2}) {
    const auto picks = size < length ? load_for_each(bytes, count, size, size) : std::nullopt;
    if (picks && picks->are_in_place() && picks->starts.size() <= 2 * best.starts.size())
      return *picks;
  }
  return best;
}

}  // namespace

bool BytePicks::are_in_place() const {
  for (int i = 0; i < std::ssize(lanes); ++i) {
    if (lanes[i] >= 0 && lanes[i] != i) return false;
  }
  return std::ssize(lanes) == size * std::ssize(starts);
}

BytePicks pick_blocks(const std::vector<int>& bytes, int first, int count) {
  BytePicks picks = pick_from_zero(bytes, count);
  for (int& start : picks.starts) start += first;
  return picks;
}

BytePicks pick_aligned(const std::vector<int>& bytes, int first, int count, int alignment) {
  const int size = count == 0 ? alignment : std::gcd(alignment, std::gcd(first, count));
  const int skipped = (first % size + size) % size;
  std::vector<int> moved = bytes;
  for (int& byte : moved) byte += byte < 0 ? 0 : skipped;
  BytePicks picks = load_pieces(moved, size, INT_MAX);
  for (int& start : picks.starts) start += first - skipped;
  return picks;
}

}  // namespace ks
