#include "codegen/fusion/signature.h"

#include <fmt/format.h>

namespace ks {
namespace {

std::string signature_of(const Kernel& kernel, const std::vector<std::string>& names) {
  std::string text =
      fmt::format("skeleton {} lines [{}] lanes [{}] over", static_cast<int>(kernel.kind),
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
  for (const Factor* factor : kernel.factors()) {
    text += fmt::format("\nfactor {}{}{}", factor->value, factor->dequantized ? " decoded" : "",
                        factor->packing ? " packed" : "");
  }
  if (kernel.product && kernel.product->is_convolution) text += "\nconvolution";
  if (const auto& sorting = kernel.sorting)
    text += fmt::format("\nsort {} {}", sorting->descending, sorting->count.to_string(names));
  if (kernel.attention && kernel.attention->causal) text += "\ncausal";
  for (const Kernel& sibling : kernel.siblings) text += "\nbeside " + signature_of(sibling, names);
  return text;
}

}  // namespace

std::string signature_of(const Kernel& kernel) { return signature_of(kernel, dim_names(kernel)); }

std::string beyond_signature(const Kernel& kernel) {
  std::string text;
  for (const Expr& dim : dim_variables(kernel)) text += dim.to_string() + " ";
  for (const Kernel* member : kernel.members()) {
    if (member->product) text += name_of(member->product->narrowest);
  }
  for (const KernelBuffer& buffer : kernel.buffers) {
    text += fmt::format("\n{} {} {} {} ", name_of(buffer.dtype), buffer.size.to_string(),
                        buffer.read, buffer.written);
    if (!buffer.data) continue;
    const std::vector<std::byte>& bytes = buffer.data->bytes;
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return text;
}

}  // namespace ks
