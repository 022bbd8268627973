#pragma once

// What convolution and pooling share: windows that slide over a tensor's last axes.

#include <cstdint>
#include <vector>

#include "codegen/descriptor/call.h"

namespace ks::descriptor {

// One integer for each of `axes`, from a list of as many, or from one that stands for all.
std::vector<std::int64_t> per_axis(const Call& call, std::string_view name, int axes,
                                   std::int64_t least);

// The call's input as [batch, channels, `axes` more]. It may lack the batch.
Value read_images(const Call& call, int axes);
// The result, without a batch if the input had none, and in the input's memory format.
Tensor like_images(const Call& call, Value result);

AxisOrder channels_last(int rank);

// x[index], or `outside` where that is not in `x`.
Value padded_view(Value x, Shape shape, Index index, Value outside);
// `x` in memory, with its axes in this order.
Value kept(Value x, const AxisOrder& order);
// Whether it is an input of the descriptor, or a view of one.
bool is_given(Value x);
// Over the axes from `first` on, which the result lacks.
Value reduce_taps(Op op, Value windows, int first);
// The tensor whose axes `order` are those of `x`. Pointwise work on it keeps that order in memory.
Value in_logical_order(Value x, const AxisOrder& order);

}  // namespace ks::descriptor
