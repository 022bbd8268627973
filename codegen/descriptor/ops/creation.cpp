// New tensors, copies and casts.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/promotion.h"

namespace ks::descriptor {
namespace {

constexpr double kLargestExactInteger = 0x1p53;

AxisOrder memory_order(const Call& call, int rank) {
  const std::string_view format =
      call.choice("memory_format",
                  {"preserve_format", "contiguous_format", "channels_last", "channels_last_3d"});
  if (format == "preserve_format") return call.operand_order(rank);
  AxisOrder order = row_major(rank);
  if (format == "contiguous_format") return order;
  const int needed = format == "channels_last" ? 4 : 5;
  if (rank != needed) call["memory_format"].fail(fmt::format("needs {} dimensions", needed));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Results contiguous(const Call& call) {
  const AxisOrder order = memory_order(call, call.tensor().rank());
  if (call.tensor().layout().has_order(order)) return call.tensor();
  return call.allocate(call.read(), order);
}

Results convert(const Call& call, DType dtype) {
  if (dtype == call.tensor().dtype()) return call.tensor();
  return call.like_operands(call.read().to(dtype));
}

Results filled(const Call& call, Value value, DType usual) {
  return full(call.lowering(), call.shape("size"), value, call.dtype(usual));
}

Results filled_like(const Call& call, Value value) {
  const Tensor& model = call.tensor();
  return call.like_operands(full(call.lowering(), model.shape(), value, call.dtype(model.dtype())));
}

Value uninitialised(const Call& call, const Shape& shape, DType usual) {
  return {call.lowering(), call.lowering().builder().empty(call.dtype(usual), shape)};
}

Results empty_strided(const Call& call) {
  Layout layout{call.shape("size"), call.shape("stride"), 0};
  if (layout.strides.size() != layout.shape.size()) call["stride"].fail_type("one for each size");
  const Value contents = uninitialised(call, layout.shape, DType::Float32);
  return call.scope().memory().allocate(contents, std::move(layout));
}

bool is_real(const Cursor& number) {
  return number.is_named_float() || (number.is_scalar() && is_floating(number.scalar().dtype()));
}

// Empty for a number that is not whole.
std::optional<Expr> whole_number(const Call& call, std::string_view name) {
  if (!is_real(call[name])) return call.size(name);
  const double number = call.real(name);
  if (number != std::trunc(number) || std::abs(number) > kLargestExactInteger) return std::nullopt;
  return static_cast<std::int64_t>(number);
}

Results arange(const Call& call) {
  Lowering& lowering = call.lowering();
  const bool real = is_real(call["start"]) || is_real(call["end"]) || is_real(call["step"]);
  const DType dtype = call.dtype(real ? DType::Float32 : DType::Int64);
  constexpr std::string_view kNeed = "the step must lead from start towards end";
  const auto start = whole_number(call, "start");
  const auto end = whole_number(call, "end");
  const auto step = whole_number(call, "step");
  if (start && end && step) {
    const int direction = step->range().max < 0 ? -1 : 1;
    const Expr distance = (*end - *start) * direction;
    lowering.require_at_most(1, *step * direction, kNeed);
    lowering.require_at_most(0, distance, kNeed);
    const Shape shape = {max(ceil_div(distance, *step * direction), 0)};
    return iota(lowering, shape, *start + *step * axes_of(shape)[0], dtype);
  }
  const double length = std::ceil((call.real("end") - call.real("start")) / call.real("step"));
  if (std::isnan(length) || length < 0 || length > kLargestExactInteger) reject(std::string(kNeed));
  const Shape shape = {static_cast<std::int64_t>(length)};
  const Value position = iota(lowering, shape, axes_of(shape)[0], DType::Float64);
  return (call.real("start") + call.real("step") * position).to(dtype);
}

// Each half counts from its own end, so that both ends are exact.
Results linspace(const Call& call) {
  Lowering& lowering = call.lowering();
  const DType dtype = call.dtype(DType::Float32);
  const DType wide = is_floating(dtype) ? compute_type(dtype) : DType::Float64;
  const Shape shape = call.shape("steps");
  if (shape.size() != 1) call["steps"].fail_type("a size");
  const Expr last = max(shape[0] - 1, 1);
  const Expr i = axes_of(shape)[0];
  const Value start = widen(call.number("start").to(dtype)).to(wide);
  const Value end = widen(call.number("end").to(dtype)).to(wide);
  const Value step = (end - start) / Value::number(lowering, last);
  return where(at_most(lowering, shape, 2 * i + 1, last),
               fma(step, iota(lowering, shape, i, wide), start),
               fma(step, iota(lowering, shape, i - last, wide), end))
      .to(dtype);
}

Results eye(const Call& call) {
  const Shape shape = {call.size("n"), call.size(call.has("m") ? "m" : "n")};
  call.lowering().require_valid(shape);
  const Index at = axes_of(shape);
  return (at_most(call.lowering(), shape, at[0], at[1]) &
          at_most(call.lowering(), shape, at[1], at[0]))
      .to(call.dtype(DType::Float32));
}

void collect_elements(const Cursor& data, std::span<const std::int64_t> shape,
                      std::vector<Scalar>& elements) {
  if (shape.empty()) return elements.push_back(data.scalar());
  const std::vector<Cursor> items = data.items();
  if (std::ssize(items) != shape[0]) {
    data.fail(fmt::format("expected {} entries, like the first such list", shape[0]));
  }
  for (const Cursor& item : items) collect_elements(item, shape.subspan(1), elements);
}

Results constant(const Call& call) {
  std::vector<std::int64_t> shape;
  for (Cursor first = call["data"]; first.is_list();) {
    const std::vector<Cursor> items = first.items();
    shape.push_back(std::ssize(items));
    if (items.empty()) break;
    first = items[0];
  }
  std::vector<Scalar> elements;
  collect_elements(call["data"], shape, elements);

  DType natural = elements.empty() ? DType::Float32 : DType::Bool;
  for (const Scalar& element : elements) {
    if (!can_cast(element.dtype(), natural)) {
      natural = is_floating(element.dtype()) ? DType::Float32 : DType::Int64;
    }
  }
  HostTensor data = HostTensor::zeros(call.dtype(natural), shape);
  for (std::int64_t i = 0; i < data.size(); ++i) data.set(i, elements[i]);
  const Value x(call.lowering(), call.lowering().builder().constant(std::move(data)));
  if (!call.has("shape")) return x;
  call.lowering().require_equal(element_count(call.shape("shape")), std::ssize(elements),
                                "the shape must fit the data");
  return reshape(x, call.shape("shape"));
}

}  // namespace

void add_creation(OpTable& table) {
  using C = const Call&;
  table.add("arange(; start=0, end, step=1, dtype=null)", arange);
  table.add("linspace(; start, end, steps, dtype=null)", linspace);
  table.add("eye(; n, m=null, dtype=null)", eye);
  table.add("constant|tensor(; data, dtype=null, shape=null)", constant);
  table.add("scalar_tensor(value; dtype=null)",
            [](C call) -> Results { return call.number("value", call.dtype(DType::Float32)); });
  table.add("full(fill_value; size, dtype=null)", [](C call) {
    const DType dtype = call.dtype(result_type(std::array{call.number("fill_value")}));
    return filled(call, call.number("fill_value", dtype), dtype);
  });
  table.add("zeros(; size, dtype=null)", [](C call) { return filled(call, 0, DType::Float32); });
  table.add("ones(; size, dtype=null)", [](C call) { return filled(call, 1, DType::Float32); });
  table.add("empty(; size, dtype=null)", [](C call) -> Results {
    return uninitialised(call, call.shape("size"), DType::Float32);
  });
  table.add("empty_strided(; size, stride, dtype=null)", empty_strided);
  table.add("full_like(input, fill_value; dtype=null)", [](C call) {
    return filled_like(call, call.number("fill_value", call.dtype(call.tensor().dtype())));
  });
  table.add("zeros_like|zero(input; dtype=null)", [](C call) { return filled_like(call, 0); });
  table.add("ones_like(input; dtype=null)", [](C call) { return filled_like(call, 1); });
  table.add("empty_like(input; dtype=null)", [](C call) -> Results {
    return call.like_operands(uninitialised(call, call.tensor().shape(), call.tensor().dtype()));
  });

  table.add("fill(input, value)", [](C call) -> Results {
    return call.like_operands(full_like(call.read(), call.number("value", call.tensor().dtype())));
  });
  table.add("copy(input, src)", [](C call) -> Results {
    return call.like_input(full_like(call.read(), call.value("src")));
  });
  table.add("clone(input; memory_format=\"preserve_format\")", [](C call) -> Results {
    return call.allocate(call.read(), memory_order(call, call.tensor().rank()));
  });
  table.add("contiguous(input; memory_format=\"contiguous_format\")", contiguous);
  table.add("cast|_to_copy(input; dtype)", [](C call) -> Results {
    return call.like_operands(call.value("input").to(call.dtype({})));
  });
  table.add("to(input; dtype)", [](C call) { return convert(call, call.dtype({})); });
  table.add("type_as(input, other)",
            [](C call) { return convert(call, call.tensor("other").dtype()); });
}

}  // namespace ks::descriptor
