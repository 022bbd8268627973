#include "codegen/fusion/signature.h"

#include <fmt/format.h>

namespace ks {

std::string signature_of(const Kernel& kernel) {
  const std::vector<std::string> names = dim_names(kernel);
  std::string text =
      fmt::format("skeleton {} lines [{}] lanes [{}] over", static_cast<int>(kernel.skeleton),
                  fmt::join(kernel.line_axes, " "), fmt::join(kernel.lane_axes, " "));
  for (const Expr& size : kernel.shape) text += fmt::format(" [{}]", size.to_string(names));

  for (const ValueId id : kernel.live_values()) {
    const Value& value = kernel.values[id];
    text += fmt::format("\n{} {} = ", id, name_of(value.dtype));
    switch (value.kind) {
      case ValueKind::Constant:
        text += fmt::format("{:#x}", value.constant.bits());
        break;
      case ValueKind::Position:
        text += fmt::format("index {}", value.index.to_string(names));
        break;
      case ValueKind::Test:
        text += fmt::format("test {}", value.index.to_string(names));
        break;
      case ValueKind::Load:
        text +=
            fmt::format("b{}[{}] if {}", value.buffer, value.index.to_string(names), value.mask);
        break;
      case ValueKind::Argument:  // Only schedules make these.
        break;
      case ValueKind::Reduce:
      case ValueKind::Scan:
        text += value.kind == ValueKind::Reduce ? "reduce " : "scan ";
        [[fallthrough]];
      case ValueKind::Map:
        text += fmt::format("{} {}", info(value.op).name, fmt::join(value.operands, " "));
        break;
    }
  }
  for (const Write& store : kernel.stores) {
    text += fmt::format("\nb{}[{}] {} {} if {}{}", store.buffer, store.offset.to_string(names),
                        info(store.op).name, store.value, store.mask,
                        store.once_per_reduction ? " once" : "");
  }
  for (const Check& check : kernel.checks) {
    text += fmt::format("\ncheck {}{}", check.failed, check.once_per_reduction ? " once" : "");
  }
  if (kernel.product) {
    for (const Contraction::Factor& factor : kernel.product->factors) {
      text += fmt::format("\nfactor {}{}", factor.value, factor.decoded ? " decoded" : "");
    }
    if (kernel.product->causal) text += "\ncausal";
  }
  return text;
}

}  // namespace ks
