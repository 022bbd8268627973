#include "sim/isa/system_calls.h"

#include <cstdio>

#include "sim/exec/access.h"

namespace ks::sim {
namespace {

// One thread's view of a call, whose sources are the local addresses of its actuals.
class Call {
 public:
  Call(Warp& warp, const Step& step, unsigned lane) : warp_(warp), step_(step), lane_(lane) {}

  template <typename T>
  std::byte* locate_generic(u64 address, AccessKind kind = AccessKind::Read) const {
    const Lanes& zero = warp_.row(kZeroRow);
    return locate(warp_, step_,
                  {Space::Generic, kind, zero, zero, address, sizeof(T), kLaneBit[lane_]})
        .at[lane_];
  }

  template <typename T>
  T load(u64 address) const {
    return read_as<T>(locate_generic<T>(address));
  }

  u64 actual_address(unsigned i) const {
    return u64{kLocalWindow} << 32 | warp_.source(step_, i)[lane_];
  }

  std::string text(u64 address) const {
    std::string result;
    for (char c = 0; (c = load<char>(address)) != 0; ++address) result += c;
    return result;
  }

 private:
  Warp& warp_;
  const Step& step_;
  unsigned lane_;
};

void fail_assertion(Warp& warp, const Step& step) {
  const unsigned lane = first_lane(warp.active());
  const Call call(warp, step, lane);
  const auto text = [&](unsigned i) { return call.text(call.load<u64>(call.actual_address(i))); };
  warp.fault(step, lane, Status::Assert,
             {"assertion `", text(0), "` failed at ", text(1), ":",
              call.load<u32>(call.actual_address(2))});
}

// Prints the argument at `cursor`, and moves past it.
void print_one(const Call& call, const std::string& specification, u64& cursor) {
  const char conversion = specification.back();
  const bool is_float = std::string_view("aAeEfFgG").find(conversion) != std::string_view::npos;
  const bool is_wide = is_float || specification.find_first_of("lsp") != std::string::npos;
  cursor = round_up(cursor, is_wide ? 8 : 4);
  const u64 bits = is_wide ? call.load<u64>(cursor) : call.load<u32>(cursor);
  cursor += is_wide ? 8 : 4;
  if (is_float) {
    std::printf(specification.c_str(), std::bit_cast<double>(bits));
  } else if (conversion == 's') {
    std::printf(specification.c_str(), call.text(bits).c_str());
  } else if (is_wide) {
    std::printf(specification.c_str(), bits);
  } else {
    std::printf(specification.c_str(), static_cast<u32>(bits));
  }
}

void print(Warp& warp, const Step& step) {
  for_each_lane(warp.active(), [&](unsigned lane) {
    const Call call(warp, step, lane);
    const std::string format = call.text(call.load<u64>(call.actual_address(1)));
    u64 cursor = call.load<u64>(call.actual_address(2));
    u32 printed = 0;
    for (size_t i = 0; i < format.size(); ++i) {
      const size_t end =
          format[i] == '%' ? format.find_first_not_of("0123456789.+- #hl", i + 1) : i;
      const char conversion = end != i && end < format.size() ? format[end] : '\0';
      if (std::string_view("diouxXcspaAeEfFgG").find(conversion) != std::string_view::npos) {
        print_one(call, format.substr(i, end - i + 1), cursor);
        ++printed;
      } else {
        std::putchar(format[i]);
        if (conversion != '%') continue;
      }
      i = end;
    }
    std::memcpy(call.locate_generic<u32>(call.actual_address(0), AccessKind::Write), &printed,
                sizeof printed);
  });
  std::fflush(stdout);
}

}  // namespace

void emit_system_call(Decoder& d, std::string_view name, const std::vector<Symbol>& actuals) {
  const bool prints = name == "vprintf" && actuals.size() == 3;
  if (!prints && (name != "__assertfail" || actuals.size() != 5)) {
    d.reject({"'", name, "' is not a function that this module defines"});
  }
  std::vector<Row> addresses;
  addresses.reserve(actuals.size());
  for (const Symbol& actual : actuals) addresses.push_back(d.constant(actual.address).low);
  d.emit(prints ? print : fail_assertion, {}, addresses);
  d.builder().kernel().block_order_matters |= prints;
}

}  // namespace ks::sim
