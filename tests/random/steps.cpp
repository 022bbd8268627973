// The steps from which random descriptors are made.

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "draft.h"

namespace ks::test {
namespace {

// C++ does not fix the order of a call's arguments, but it does in braces. Every draw that could
// race with another goes through here, so that a seed means the same with any compiler.
class Call {
 public:
  template <class... Arguments>
  explicit Call(std::string_view pattern, const Arguments&... arguments)
      : text_(fmt::format(fmt::runtime(pattern), arguments...)) {}

  operator std::string() const { return text_; }  // NOLINT(google-explicit-constructor)

 private:
  std::string text_;
};

class Steps {
 public:
  Steps(Draft& draft, Dice& dice) : draft_(draft), dice_(dice), x_(draft.tensor()) {}

  void take_one() {
    using Step = Named (Steps::*)();
    const Step step =
        dice_.pick<Step>({&Steps::unary,      &Steps::unary,      &Steps::binary,
                          &Steps::binary,     &Steps::binary,     &Steps::binary,
                          &Steps::select,     &Steps::cast,       &Steps::cast,
                          &Steps::view,       &Steps::view,       &Steps::view,
                          &Steps::reshape,    &Steps::rearrange,  &Steps::rearrange,
                          &Steps::reduce,     &Steps::reduce,     &Steps::reduce_and_spread,
                          &Steps::along_rows, &Steps::bit_fields, &Steps::gather,
                          &Steps::scatter,    &Steps::update,     &Steps::update});
    draft_.offer((this->*step)());
    draft_.check();
  }

  void take_a_product() {
    draft_.offer(dice_.one_in(4) ? attention() : product());
    draft_.check();
  }

 private:
  const char* one_of(std::initializer_list<const char*> words) { return dice_.pick(words); }

  int axis_of(const Named& x) {
    if (x.rank() == 0) throw std::invalid_argument("it has no axis");
    return dice_.one_in(3) ? x.rank() - 1 : static_cast<int>(dice_.between(0, x.rank() - 1));
  }

  std::string axes() {
    std::vector<int> all = dice_.permutation(x_.rank());
    all.resize(dice_.one_in(2) ? std::min(1, x_.rank()) : dice_.between(0, x_.rank()));
    return draft_.text(Shape(all.begin(), all.end()));
  }

  const char* number() {
    if (is_floating(x_.dtype) && dice_.one_in(2)) {
      return one_of({"0.5", "-0.0", "0.1", "1.0", "-2.5", "1e-3", "-inf"});
    }
    return one_of({"0", "1", "2", "3", "4", "7", "8", "15", "-1"});
  }

  // A tensor that broadcasts to `like`: an earlier one, a new input or a range.
  Named partner(const Named& like) {
    std::vector<Named> earlier = draft_.tensors();
    std::erase_if(earlier, [&](const Named& other) { return other.shape != like.shape; });
    if (!earlier.empty() && dice_.one_in(2)) return dice_.pick(earlier);
    if (like.rank() > 0 && dice_.one_in(8)) {
      return draft_.define(Call{"arange(end={})", draft_.text(like.shape.back())});
    }
    Shape shape = like.shape;
    for (Expr& size : shape) size = dice_.one_in(4) ? 1 : size;
    if (!shape.empty() && dice_.one_in(4)) shape.erase(shape.begin());
    return draft_.input(dice_.one_in(4) ? draft_.dtype() : like.dtype, shape);
  }

  std::string operand(const Named& like) { return dice_.one_in(3) ? number() : partner(like).name; }

  // Valid positions along an axis of `size`: an input, or something computed from one.
  Named positions(const Shape& shape, const Expr& size) {
    Named given = draft_.input(dice_.one_in(4) ? DType::Int32 : DType::Int64, shape);
    if (!dice_.one_in(3)) return given;
    return draft_.define(Call{"remainder({}, {})", given.name, draft_.text(size)});
  }

  Named unary() {
    const char* op =
        dice_.one_in(2)
            ? one_of({"neg", "abs", "relu", "floor", "round", "sign", "square", "bitwise_not",
                      "logical_not", "isnan", "sqrt", "reciprocal", "clone", "trunc", "hardtanh"})
            : one_of({"exp", "log", "tanh", "sigmoid", "gelu", "silu", "erf", "sin", "cos", "rsqrt",
                      "log1p", "expm1", "softplus", "leaky_relu", "atan", "exp2"});
    return draft_.define(Call{"{}({})", op, x_.name});
  }

  Named binary() {
    const char* op = one_of({"add", "add", "sub", "mul", "mul", "rsub", "maximum", "minimum"});
    if (dice_.one_in(2)) {
      op = is_floating(x_.dtype)
               ? one_of({"div", "div", "pow", "copysign", "lt", "ge", "remainder", "floor_divide"})
               : one_of({"bitwise_and", "bitwise_or", "bitwise_xor", "lshift", "rshift", "rshift",
                         "floor_divide", "remainder", "fmod", "eq", "gt", "pow"});
    }
    return draft_.define(Call{"{}({}, {})", op, x_.name, operand(x_)});
  }

  Named select() {
    if (dice_.one_in(4)) return draft_.define(Call{"clamp({}, {}, 9)", x_.name, number()});
    const Named mask = draft_.define(
        Call{"{}({}, {})", one_of({"lt", "gt", "ne", "le"}), partner(x_).name, operand(x_)});
    return draft_.define(Call{"where({}, {}, {})", mask.name, x_.name, operand(x_)});
  }

  Named cast() {
    return draft_.define(Call{"{}({}, dtype={})", dice_.one_in(6) ? "view" : "cast", x_.name,
                              name_of(draft_.dtype())});
  }

  // One that shares its memory with `x`.
  Named view_of(const Named& x) {
    const int axis = axis_of(x);
    const std::vector<int> order = dice_.permutation(x.rank());
    switch (dice_.between(0, 7)) {
      case 0:
      case 1:
        return draft_.define(
            Call{"permute({}, dims={})", x.name, draft_.text(Shape(order.begin(), order.end()))});
      case 2:
        return draft_.define(Call{"transpose({}, dim0={}, dim1=-1)", x.name, axis});
      case 3:
        return draft_.define(
            Call{"select({}, dim={}, index={})", x.name, axis, dice_.between(-1, 1)});
      case 4:
        return draft_.define(Call{"diagonal({}, offset={})", x.name, dice_.between(-1, 1)});
      default:
        return draft_.define(Call{"slice({}, dim={}, start={}, end={}, step={})", x.name, axis,
                                  one_of({"0", "0", "1", "2", "-4"}),
                                  one_of({"null", "null", "-1", "16"}),
                                  dice_.pick({1, 1, 1, 2, 3})});
    }
  }

  Named view() {
    if (x_.rank() > 0 && dice_.one_in(8)) {
      return draft_.define(Call{"unfold({}, dimension={}, size={}, step={})", x_.name, axis_of(x_),
                                dice_.between(2, 4), dice_.between(1, 3)});
    }
    if (x_.rank() > 0 && !dice_.one_in(5)) return view_of(x_);
    const auto axis = dice_.between(0, x_.rank());
    Named column = draft_.define(Call{"unsqueeze({}, dim={})", x_.name, axis});
    column.shape[axis] = draft_.size();
    return draft_.define(Call{"expand({}, size={})", column.name, draft_.text(column.shape)});
  }

  Named reshape() {
    std::vector<Expr> factors;
    for (const Expr& size : x_.shape) {
      const std::int64_t part = dice_.pick({2, 3, 4, 8});
      const bool splits = mod(size, part) == 0;
      factors.push_back(splits ? floor_div(size, part) : size);
      if (splits) factors.emplace_back(part);
    }
    const bool in_order = !dice_.one_in(4);
    const std::vector<int> order = dice_.permutation(static_cast<int>(factors.size()));
    Shape shape;
    for (std::size_t k = 0; k < factors.size(); ++k) {
      if (shape.empty() || dice_.one_in(2)) shape.emplace_back(1);
      shape.back() = shape.back() * factors[in_order ? k : order[k]];
    }
    return draft_.define(Call{"reshape({}, shape={})", x_.name, draft_.text(shape)});
  }

  Named rearrange() {
    const int axis = axis_of(x_);
    Shape other = x_.shape;
    switch (dice_.between(0, 7)) {
      case 0:
        return draft_.define(Call{"flip({}, dims=[{}])", x_.name, axis});
      case 1:
        return draft_.define(
            Call{"roll({}, shifts={}, dims={})", x_.name, dice_.between(-5, 5), axis});
      case 2:
        return draft_.define(Call{"pad({}, pad=[{}, {}], mode={})", x_.name, dice_.between(-1, 3),
                                  dice_.between(0, 8),
                                  one_of({"constant", "constant", "reflect", "replicate"})});
      case 3:
        std::fill(other.begin(), other.end(), 1);
        other[axis] = dice_.between(2, 3);
        return draft_.define(Call{"repeat({}, repeats={})", x_.name, draft_.text(other)});
      case 4:
        return draft_.define(Call{"stack({}, {}, dim={})", x_.name, partner(x_).name, axis + 1});
      case 5:
        return draft_.define(Call{"chunk({}, chunks=2, dim={})", x_.name, axis}, 2);
      case 6:
        return draft_.define(Call{"{}({})", one_of({"tril", "triu"}), x_.name});
      default:
        other[axis] = draft_.size();
        std::string pieces = draft_.input(x_.dtype, other).name;
        for (int k = dice_.pick({1, 1, 2, 9}); k > 0; --k) pieces += ", " + x_.name;
        return draft_.define(Call{"cat({}, dim={})", pieces, axis});
    }
  }

  Named reduce() {
    const char* keep = one_of({"true", "false"});
    if (dice_.one_in(4)) {
      return draft_.define(
          Call{"{}({}, dim={}, keepdim={})", one_of({"max", "min"}), x_.name, axis_of(x_), keep},
          2);
    }
    if (dice_.one_in(4)) {
      return draft_.define(Call{"{}({}, dim={}, keepdim={})",
                                one_of({"argmax", "argmin", "prod", "any", "all"}), x_.name,
                                axis_of(x_), keep});
    }
    return draft_.define(Call{"{}({}, dim={}, keepdim={})",
                              one_of({"sum", "sum", "sum", "amax", "amin", "mean", "var"}), x_.name,
                              axes(), keep});
  }

  Named reduce_and_spread() {
    const Named total = draft_.define(
        Call{"{}({}, dim={}, keepdim=true)", one_of({"sum", "amax", "amin"}), x_.name, axes()});
    draft_.offer(total);
    return draft_.define(Call{"{}({}, {})", one_of({"sub", "mul", "eq"}), x_.name, total.name});
  }

  Named along_rows() {
    const int axis = axis_of(x_);
    if (is_floating(x_.dtype) && dice_.one_in(3)) {
      return draft_.define(Call{"{}({}, normalized_shape={})", one_of({"layer_norm", "rms_norm"}),
                                x_.name, draft_.text({x_.shape.begin() + axis, x_.shape.end()})});
    }
    if (dice_.one_in(8)) return draft_.define(Call{"cummax({}, dim={})", x_.name, axis}, 2);
    return draft_.define(Call{"{}({}, dim={})",
                              one_of({"softmax", "log_softmax", "cumsum", "cumsum", "cumprod"}),
                              x_.name, axis});
  }

  Named bit_fields() {
    const Named words = is_integer(x_.dtype) ? x_ : draft_.input(DType::UInt8, x_.shape);
    const auto bits = dice_.between(1, 8);
    switch (dice_.between(0, 3)) {
      case 0:
        return draft_.define(Call{"pack_bits({}, bits={}, dtype={})", words.name, bits,
                                  one_of({"uint8", "uint8", "int32"})});
      case 1: {
        const Named column = draft_.define(Call{"unsqueeze({}, dim=-1)", words.name});
        const Named shifts =
            draft_.define(Call{"arange(end=8, step={}, dtype={})", bits, name_of(words.dtype)});
        const Named moved = draft_.define(Call{"rshift({}, {})", column.name, shifts.name});
        return draft_.define(Call{"bitwise_and({}, {})", moved.name, (1 << bits) - 1});
      }
      default:
        return draft_.define(Call{"unpack_bits({}, bits={}, signed={})", words.name, bits,
                                  one_of({"false", "false", "true"})});
    }
  }

  Named gather() {
    const int axis = axis_of(x_);
    Shape shape = x_.shape;
    shape[axis] = draft_.size();
    const bool slices = dice_.one_in(2);
    const Named at = positions(slices ? Shape{shape[axis]} : shape, x_.shape[axis]);
    return draft_.define(
        Call{"{}({}, {}, dim={})", slices ? "index_select" : "gather", x_.name, at.name, axis});
  }

  Named scatter() {
    const int axis = axis_of(x_);
    Shape shape = x_.shape;
    if (dice_.one_in(2)) shape[axis] = draft_.size();
    const bool slices = dice_.one_in(2);
    const Named at = positions(slices ? Shape{shape[axis]} : shape, x_.shape[axis]);
    const Named source = shape == x_.shape && dice_.one_in(2) ? x_ : draft_.input(x_.dtype, shape);
    const bool reduces = dice_.one_in(3);
    const char* op = slices ? one_of({"index_add", "index_add", "index_copy"})
                            : one_of({"scatter_add", "scatter_add", "scatter"});
    if (reduces) op = slices ? "index_reduce" : "scatter_reduce";
    return draft_.define(
        Call{"{}{}({}, {}, {}, dim={}{})", op, one_of({"", "_"}), x_.name, at.name, source.name,
             axis, reduces ? one_of({", reduce=amax", ", reduce=amin", ", reduce=prod"}) : ""});
  }

  // In place, often through a view, and often from another view of the same memory.
  Named update() {
    const Named target = x_.rank() > 0 && dice_.one_in(2) ? view_of(x_) : x_;
    std::string source;
    if (target.rank() > 0 && dice_.one_in(3)) {
      const char* move = one_of({"flip({}, dims=[{}])", "roll({}, shifts=1, dims={})",
                                 "transpose({}, dim0={}, dim1=-1)", "cumsum({}, dim={})"});
      source = draft_.define(Call{move, target.name, axis_of(target)}).name;
    } else {
      source = operand(target);
    }
    draft_.update(Call{"{}({}, {})", one_of({"add_", "mul_", "copy_", "copy_", "fill_", "sub_"}),
                       target.name, source});
    return x_;
  }

  // Small enough for the reference to multiply.
  Expr short_size() {
    const Expr size = draft_.size();
    return size.is_constant() && size.constant() > 300 ? 72 : size;
  }

  // Some of the input's batches, before `last`.
  Shape batched(const Shape& last) {
    Shape shape(x_.shape.begin(), x_.shape.end() - std::min(x_.rank(), 2));
    for (Expr& size : shape) size = dice_.one_in(3) ? 1 : size;
    if (dice_.one_in(2)) shape.clear();
    shape.insert(shape.end(), last.begin(), last.end());
    return shape;
  }

  // Like x_, and often decoded from bytes.
  Named factor(const Shape& shape) {
    if (!is_floating(x_.dtype) || dice_.one_in(2)) return draft_.input(x_.dtype, shape);
    const Named codes = draft_.input(dice_.pick({DType::Int8, DType::UInt8}), shape);
    Named weights = draft_.define(Call{"cast({}, dtype={})", codes.name, name_of(x_.dtype)});
    for (auto steps = dice_.between(0, 2); steps > 0; --steps) {
      weights =
          draft_.define(Call{"{}({}, {})", one_of({"add", "sub", "rsub", "mul", "mul", "div"}),
                             weights.name, operand(weights)});
    }
    return weights;
  }

  Named product() {
    if (x_.rank() == 0) throw std::invalid_argument("it is not a factor");
    if (x_.rank() > 1 && dice_.one_in(3)) {
      const Named left = factor(batched({short_size(), x_.shape.end()[-2]}));
      return draft_.define(Call{"matmul({}, {})", left.name, x_.name});
    }
    if (dice_.one_in(2))
      return draft_.define(
          Call{"linear({}, {})", x_.name, factor({short_size(), x_.shape.back()}).name});
    return draft_.define(
        Call{"matmul({}, {})", x_.name, factor(batched({x_.shape.back(), short_size()})).name});
  }

  Named attention() {
    if (x_.rank() < 2) throw std::invalid_argument("it is not a sequence");
    const Expr keys = short_size();
    const Named key = factor(batched({keys, x_.shape.back()}));
    const Named value = factor(batched({keys, short_size()}));
    const Shape scores = batched({dice_.one_in(2) ? 1 : x_.shape.end()[-2], keys});
    const std::string mask =
        dice_.one_in(2) ? "null" : draft_.input(dice_.pick({DType::Bool, x_.dtype}), scores).name;
    return draft_.define(Call{"scaled_dot_product_attention({}, {}, {}, {}, is_causal={})", x_.name,
                              key.name, value.name, mask, one_of({"false", "true"})});
  }

  Draft& draft_;
  Dice& dice_;
  Named x_;
};

}  // namespace

Script random_script(Dice& dice, bool with_products) {
  Draft draft(dice);
  draft.offer(draft.input(draft.shape()));
  for (auto steps = dice.pick({1, 2, 3, 4, 5, 6, 8, 12}); steps > 0;) {
    Draft longer = draft;
    try {
      Steps next(longer, dice);
      with_products&& dice.one_in(2) && steps <= 4 ? next.take_a_product() : next.take_one();
    } catch (const std::invalid_argument&) {
      continue;
    }
    draft = std::move(longer);
    --steps;
  }

  const std::vector<Named> tensors = draft.tensors();
  std::vector<std::string> listed;
  for (std::size_t k = tensors.size(); k-- > 0;) {
    if (std::count(listed.begin(), listed.end(), tensors[k].name) > 0) continue;
    if (!listed.empty() && !dice.one_in(4)) continue;
    listed.push_back(tensors[k].name);
    draft.output(tensors[k]);
  }
  return draft.script();
}

}  // namespace ks::test
