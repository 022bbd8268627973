#include "codegen/descriptor/tensor.h"

#include <fmt/core.h>

#include "codegen/descriptor/assembly.h"

namespace ks::descriptor {
namespace {

int divisions(const Index& index) {
  int count = 0;
  for (const Expr& position : index) count += position.divisions();
  return count;
}

// The little-endian bytes of `x` as a tensor of `dtype` and `shape`, which differs in its last
// size.
Value reinterpret_bytes(Value x, DType dtype, const Shape& shape) {
  const int from = size_of(x.dtype());
  const int to = size_of(dtype);
  if (from == to) return x.bitcast(dtype);
  const Value words = x.bitcast(unsigned_of_size(from));
  const DType unsigned_result = unsigned_of_size(to);
  Index index = axes_of(shape);
  const Expr last = index.back();
  if (from > to) {
    index.back() = floor_div(last, from / to);
    const Value shift = iota(x.lowering(), shape, mod(last, from / to) * 8 * to, words.dtype());
    return (view(words, shape, index) >> shift).to(unsigned_result).bitcast(dtype);
  }
  const auto part = [&](int k) {
    index.back() = last * (to / from) + k;
    return view(words, shape, index).to(unsigned_result);
  };
  Value whole = part(0);
  for (int k = 1; k < to / from; ++k) whole = whole | part(k) << 8 * from * k;
  return whole.bitcast(dtype);
}

}  // namespace

Tensor::Tensor(Storage& storage)
    : storage_(&storage), layout_(storage.layout), index_(axes_of(storage.layout.shape)) {}

DType Tensor::dtype() const { return storage_->value.dtype(); }

Value Tensor::read() const {
  std::vector<Storage*> stale;
  for (Storage* at = storage_; at->version != at->root->version; at = at->source->storage_) {
    stale.push_back(at);
  }
  for (; !stale.empty(); stale.pop_back()) {
    Storage& storage = *stale.back();
    storage.value = reinterpret_bytes(storage.source->read_fresh_storage(), storage.value.dtype(),
                                      storage.layout.shape);
    storage.version = storage.root->version;
    storage.last_write.reset();
  }
  return read_fresh_storage();
}

Value Tensor::read_fresh_storage() const {
  const auto& last = storage_->last_write;
  if (last && last->index == index_ && last->value.shape() == shape()) return last->value;
  return descriptor::view(storage_->value, shape(), index_);
}

void Tensor::write(Value value) const {
  if (storage_->root->read_only)
    reject("a shape tensor cannot be updated, nor a called descriptor's input");
  if (element_count(shape()) == 0) return;
  read();
  const DimValues& typical = value.lowering().typical_dims();
  const DimValues opt = value.lowering().graph().opt_dims();
  const int version = ++storage_->root->version;
  for (const Tensor* target = this;;) {
    Storage& storage = *target->storage_;
    const bool overlap_matters = !value.constant() && target->layout_.overlaps_itself(opt, typical);
    if (overlap_matters || (!storage.source && storage.layout.overlaps_itself(opt, typical))) {
      reject("several elements of the updated tensor share one place in memory; clone it first");
    }
    storage.value = target->storage_after_writing(value);
    storage.last_write = {target->index_, value};
    storage.version = version;
    if (!storage.source) return;
    target = &*storage.source;
    value = reinterpret_bytes(storage.value, target->dtype(), target->shape());
  }
}

Value Tensor::storage_after_writing(Value value) const {
  Lowering& lowering = value.lowering();
  const Layout& whole = storage_->layout;
  if (shape() == whole.shape && index_ == axes_of(shape())) return value;

  // A view that only rearranges its storage can be undone, which fuses better than a scatter.
  if (element_count(shape()) == element_count(whole.shape) && layout_.offset == whole.offset) {
    const auto order = layout_.dense_order(lowering.typical_dims());
    if (order && whole.dense_order(lowering.typical_dims())) {
      return descriptor::view(value, whole.shape,
                              layout_.locate(whole.address(axes_of(whole.shape)), *order));
    }
  }
  NodeId base = storage_->value.node();
  const Node& earlier = lowering.graph()[base];
  const bool overwritten = earlier.kind == NodeKind::Scatter && earlier.op == Op::Copy &&
                           earlier.limits.empty() && earlier.index == index_ &&
                           lowering.graph()[earlier.operands[1]].shape == shape();
  if (overwritten) base = earlier.operands[0];
  return assembled(
      value.with_node(lowering.builder().scatter(Op::Copy, base, value.node(), index_)));
}

Tensor Tensor::alias(Layout layout, const Index& index) const {
  Lowering& lowering = storage_->value.lowering();
  lowering.require_valid(layout.shape);
  Tensor result = *this;
  result.layout_ = std::move(layout);
  for (Expr& position : result.index_) position = within_limits(at_index(position, index));
  if (divisions(result.index_) == 0) return result;

  // Going by address keeps the index from growing along a chain of reshapes.
  const Layout& whole = storage_->layout;
  if (const auto order = whole.dense_order(lowering.typical_dims())) {
    Index direct = whole.locate(result.layout_.address(axes_of(result.shape())), *order);
    if (divisions(direct) < divisions(result.index_)) result.index_ = std::move(direct);
  }
  return result;
}

Tensor Tensor::view(Shape shape, const Index& index) const {
  return alias(layout_.view(std::move(shape), index), index);
}

std::optional<Tensor> Tensor::reshape(const Shape& shape) const {
  if (shape == this->shape()) return *this;
  auto layout = layout_.reshape(shape);
  if (!layout) return std::nullopt;
  return alias(*std::move(layout), reshape_index(axes_of(shape), shape, this->shape()));
}

Tensor Tensor::as_strided(Layout layout) const {
  Lowering& lowering = storage_->value.lowering();
  const Layout& whole = storage_->layout;
  const auto order = whole.dense_order(lowering.typical_dims());
  if (!order) reject("the tensor lies in memory with gaps or overlaps; clone it first");
  lowering.require_valid(layout.shape);
  for (const Expr& stride : layout.strides) {
    lowering.require_at_most(0, stride, "strides must not be negative");
  }
  const Expr has_elements = min(element_count(layout.shape), 1);
  const Expr start = layout.offset - whole.offset;
  const Expr end = start + storage_size(layout.shape, layout.strides);
  constexpr std::string_view kNeed = "the view must lie within its storage";
  lowering.require_at_most(0, start, kNeed);
  lowering.require_at_most(end * has_elements, element_count(whole.shape), kNeed);

  Tensor result = *this;
  result.index_ = whole.locate(layout.address(axes_of(layout.shape)), *order);
  result.layout_ = std::move(layout);
  return result;
}

Tensor Memory::allocate(Value value, Layout layout, bool read_only) {
  value.lowering().require_valid(layout.shape);
  Storage& storage =
      storages_.emplace_back(Storage{value.with_node(value.node()), std::move(layout), read_only});
  storage.root = &storage;
  return Tensor(storage);
}

Tensor Memory::allocate(Value value) {
  value.lowering().require_valid(value.shape());
  return allocate(value, Layout::contiguous(value.shape()));
}

Tensor Memory::reinterpret(const Tensor& tensor, DType dtype) {
  const Value x = tensor.read();
  Lowering& lowering = x.lowering();
  Layout layout = tensor.layout();
  const int from = size_of(tensor.dtype());
  const int to = size_of(dtype);
  if (from != to) {
    if (tensor.rank() == 0) reject("a 0-dim tensor cannot be viewed as a dtype of another size");
    const auto rescale = [&](Expr& count) {
      lowering.require_equal(mod(count * from, to), 0,
                             fmt::format("the last size, the other strides and the offset must be "
                                         "whole numbers of {}",
                                         name_of(dtype)));
      count = floor_div(count * from, to);
    };
    if (layout.shape.back() != 1 && element_count(layout.shape) != 0) {
      lowering.require_equal(layout.strides.back(), 1, "the last dimension must be contiguous");
    }
    rescale(layout.shape.back());
    rescale(layout.offset);
    for (int axis = 0; axis + 1 < tensor.rank(); ++axis) {
      if (layout.shape[axis] != 1) rescale(layout.strides[axis]);
    }
    layout.strides.back() = 1;
  }
  Tensor result = allocate(reinterpret_bytes(x, dtype, layout.shape), layout);
  Storage& storage = *result.storage_;
  storage.source = tensor;
  storage.root = tensor.storage_->root;
  storage.version = storage.root->version;
  return result;
}

}  // namespace ks::descriptor
