#include "codegen/reference/image.h"
#include "codegen/reference/nodes.h"

namespace ks::reference {
namespace {

void check_divisor(const HostTensor& divisor) {
  const int bytes = size_of(divisor.dtype);
  for (std::int64_t i = 0, count = divisor.size(); i < count; ++i) {
    if (load_bits(divisor.bytes.data(), bytes, i) == 0) throw Fault("integer division by zero");
  }
}

void bound_where(const Task& task, Estimate& result) {
  const Ranking flags(DType::Bool);
  const Ranking ranking(task.node.dtype);
  for (std::int64_t i = 0, count = result.value.size(); i < count; ++i) {
    const Element condition = flags.get(task.operand(0), i);
    const std::size_t taken = condition.bits != 0 ? 1 : 2;
    Element element = ranking.get(task.operand(taken), i);
    if (!condition.interval.is_point()) {
      element.interval.include(ranking.get(task.operand(3 - taken), i).interval);
    }
    ranking.set(result, i, element);
  }
}

void bound_image(const Task& task, Image& image, Estimate& result) {
  const Ranking in(task.operand(0).value.dtype);
  const Ranking out(task.node.dtype);
  Image::Operands operands;
  for (std::int64_t i = 0, count = result.value.size(); i < count; ++i) {
    for (std::size_t k = 0; k < task.operands.size(); ++k) {
      operands[k] = in.get(task.operand(k), i).interval;
    }
    const std::uint64_t bits = load_bits(result.value.bytes.data(), out.bytes(), i);
    out.set(result, i, {bits, image.of(operands, bits)});
  }
}

}  // namespace

Estimate compute_map(const Task& task) {
  const Node& node = task.node;
  const HostTensor& last = task.operands.back()->value;
  if ((node.op == Op::Div || node.op == Op::Fmod) && is_integer(last.dtype)) check_divisor(last);

  Elementwise work{node.op, last.dtype, node.dtype, {}, nullptr, last.size()};
  Image image(node.op, last.dtype, node.dtype);
  bool exact = image.keeps_exact();
  for (std::size_t k = 0; k < task.operands.size(); ++k) {
    work.operands[k] = task.operand(k).value.bytes.data();
    exact = exact && task.operand(k).is_exact();
  }

  const bool in_place =
      exact && task.spare != nullptr && size_of(task.spare->value.dtype) == size_of(node.dtype);
  Estimate result = in_place ? task.take_first() : task.zeros();
  result.value.dtype = node.dtype;
  work.result = result.value.bytes.data();
  apply(work);

  if (exact) return result;
  if (node.op == Op::Where) {
    bound_where(task, result);
  } else {
    bound_image(task, image, result);
  }
  return result;
}

}  // namespace ks::reference
