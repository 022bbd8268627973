#include "suite.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace ks::packet_test {
namespace {

constexpr std::byte kFiller{1};

int count_of(const Case& c) { return c.a.empty() ? kCount : static_cast<int>(c.a.size()); }

std::string source_of(const Case& c) {
  const bool is_packet = c.code.find(';') == std::string::npos;
  return fmt::format(
      R"(using T = {};
using Out = {};
constexpr int N = {}, kOutLanes = {}, kCount = {};
constexpr int kAlign = N * sizeof(T), kOutAlign = kOutLanes * sizeof(Out);
const T *pa = (const T*)args.a, *pb = (const T*)args.b, *pc = (const T*)args.c;
KS_FOR_EACH_PACKET(q, kCount / N) {{
  const auto a = load<N, kAlign>(pa + q * N);
  const auto b = load<N, kAlign>(pb + q * N);
  const auto c = load<N, kAlign>(pc + q * N);
  Out* const out = (Out*)args.out + q * kOutLanes;
  {}
}})",
      c.in.name, c.out.name, c.lanes, c.out_lanes, count_of(c),
      is_packet ? fmt::format("store<kOutAlign>(out, {});", c.code) : c.code);
}

// Every pair of special values, and then random ones.
Inputs usual_inputs(const Type& type) {
  std::mt19937_64 random(type.bytes);
  const Values special = type.special_values();
  Inputs in;
  for (std::size_t i = 0; i < kCount; ++i) {
    const bool paired = i < special.size() * special.size();
    in.a.push_back(paired ? special[i % special.size()] : type.random_value(random));
    in.b.push_back(paired ? special[i / special.size()] : type.random_value(random));
    in.c.push_back(type.random_value(random));
  }
  return in;
}

Bytes to_bytes(const Type& type, const Values& values) {
  Bytes bytes(values.size() * type.bytes);
  for (std::size_t i = 0; i < values.size(); ++i) type.write(values[i], &bytes[i * type.bytes]);
  return bytes;
}

struct Operands {
  Operands(const Type& type, Inputs in)
      : values(std::move(in)),
        bytes{to_bytes(type, values.a), to_bytes(type, values.b), to_bytes(type, values.c)} {}

  Inputs values;
  std::array<Bytes, 3> bytes;
};

bool agrees(const Case& c, Value got, Value want) {
  if (std::isnan(got) || std::isnan(want)) return std::isnan(got) && std::isnan(want);
  if (got == want) return c.any_zero || std::signbit(got) == std::signbit(want);
  if (c.ulps == 0 || want == 0) return false;
  if (std::isinf(got) || std::isinf(want)) return got == c.out.round(want);
  return std::fabs(got - want) <= c.ulps * c.out.ulp(want);
}

void compare(const Case& c, const Inputs& in, const Bytes& out) {
  for (std::size_t i = 0; i < out.size() / c.out.bytes; ++i) {
    const Value got = c.out.read(&out[i * c.out.bytes]);
    const std::optional<Value> want = c.expected(in, static_cast<int>(i));
    if (!want || agrees(c, got, *want)) continue;
    const std::size_t at = i % in.a.size();
    FAIL() << fmt::format("{}\non {}x{}: element {} is {}, not {}; there a = {}, b = {}, c = {}",
                          c.code, c.in.name, c.lanes, i, got, *want, in.a[at], in.b[at], in.c[at]);
  }
}

}  // namespace

Value untouched(const Type& type) { return type.read(Bytes(type.bytes, kFiller).data()); }

int Suite::next_lanes(int element_bytes) {
  const unsigned most = std::clamp(GetParam().packet_bytes / element_bytes, 1, 128);
  std::mt19937 random(GetParam().seed * 1000 + widths_++);
  return 1 << random() % std::bit_width(most);
}

void Suite::add(Case c) {
  if (c.lanes == 0) c.lanes = next_lanes(std::max(c.in.bytes, c.out.bytes));
  if (c.out_lanes == 0) c.out_lanes = c.lanes;
  const bool sampled = (GetParam().seed + offered_++) % GetParam().one_case_in == 0;
  if (sampled || c.everywhere) cases_.push_back(std::move(c));
}

void Suite::check() {
  if (const std::string why = GetParam().why_unavailable(); !why.empty()) GTEST_SKIP() << why;
  ASSERT_FALSE(cases_.empty());
  std::vector<std::string> sources;
  for (const Case& c : cases_) sources.push_back(source_of(c));
  const Runner run = GetParam().compile(sources);
  if (!run) return;  // Compiling was the test: this processor cannot run the code.

  std::map<std::string_view, Operands> usual;
  for (std::size_t k = 0; k < cases_.size(); ++k) {
    const Case& c = cases_[k];
    std::optional<Operands> own;
    if (!c.a.empty()) {
      own.emplace(c.in, Inputs{c.a, c.a, c.a});
    } else if (!usual.contains(c.in.name)) {
      usual.try_emplace(c.in.name, c.in, usual_inputs(c.in));
    }
    const Operands& operands = own ? *own : usual.at(c.in.name);
    const int packets = count_of(c) / c.lanes;
    Bytes out(packets * c.out_lanes * c.out.bytes, kFiller);
    run(static_cast<int>(k), packets, operands.bytes, out);
    compare(c, operands.values, out);
  }
}

}  // namespace ks::packet_test
