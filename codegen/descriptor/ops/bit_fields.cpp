// unpack_bits and pack_bits. The words along the last dimension form one stream of bits, low bits
// first, in which field k starts at bit k * bits. Both are plain views, shifts and masks, which
// the bit-field analysis turns into operations on whole words.

#include <numeric>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/promotion.h"

namespace ks::descriptor {
namespace {

// The last axis of a result, along which pieces are fetched from the last axis of a source.
class Stream {
 public:
  Stream(Value source, const Expr& length) : source_(source), shape_(source.shape()) {
    shape_.back() = length;
  }

  Expr position() const { return axes_of(shape_).back(); }

  // Past the end, the last piece is read again.
  Value fetch(const Expr& piece) const {
    Index index = axes_of(shape_);
    index.back() = min(piece, source_.shape().back() - 1);
    return view(source_, shape_, index);
  }

  Value count(const Expr& bits, DType dtype) const {
    return iota(source_.lowering(), shape_, bits, dtype);
  }

  Value exists(const Expr& piece) const {
    return at_most(source_.lowering(), shape_, piece + 1, source_.shape().back());
  }

 private:
  Value source_;
  Shape shape_;
};

Value read_stream(const Call& call, int categories) {
  const Value x = call.read();
  expect_category(x.dtype(), categories);
  if (x.rank() == 0) reject("a 0-dim tensor has no last dimension");
  return x;
}

Results unpack_bits(const Call& call) {
  const Value x = read_stream(call, kInteger);
  const int bits = static_cast<int>(call.integer("bits", 1, 8));
  const int width = 8 * size_of(x.dtype());
  const DType word = integer_type(size_of(x.dtype()), kUnsigned);
  const Stream fields(x.to(word), floor_div(x.shape().back() * width, bits));
  const Expr first = floor_div(fields.position() * bits, width);
  const Expr shift = mod(fields.position() * bits, width);

  Value field = fields.fetch(first) >> fields.count(shift, word);
  if (width % bits != 0) {
    // The bits that a field does not need from the next word land above it, and are masked off.
    field = field | fields.fetch(first + 1) << fields.count(width - shift, word);
  }
  field = field.to(DType::UInt8);
  const int spare = 8 - bits;
  if (call.flag("signed")) {
    return spare == 0 ? field.to(DType::Int8) : (field << spare).to(DType::Int8) >> spare;
  }
  return spare == 0 ? field : field & ((1 << bits) - 1);
}

Results pack_bits(const Call& call) {
  const Value x = read_stream(call, kBits);
  const int bits = static_cast<int>(call.integer("bits", 1, 8));
  const DType dtype = call.dtype(DType::UInt8);
  if (!is_integer(dtype)) call["dtype"].fail_type("an integer dtype");
  const int width = 8 * size_of(dtype);
  const DType word = integer_type(size_of(dtype), kUnsigned);
  const Value masked = bits == 8 ? x.to(DType::UInt8) : x.to(DType::UInt8) & ((1 << bits) - 1);
  const Stream words(masked, ceil_div(x.shape().back() * bits, width));

  // A word starts `skipped` bits into its first field. Fields that start past its end shift out.
  const Expr first = floor_div(words.position() * width, bits);
  const Expr skipped = mod(words.position() * width, bits);
  const bool ends_evenly = mod(x.shape().back() * bits, width) == 0;
  Value packed = words.fetch(first).to(word);
  if (width % bits != 0) packed = packed >> words.count(skipped, word);
  for (int k = 1; k * bits < width + bits - std::gcd(bits, width); ++k) {
    Value field = words.fetch(first + k).to(word);
    if (!ends_evenly) field = where(words.exists(first + k), field, 0);
    packed = packed | field << words.count(k * bits - skipped, word);
  }
  return packed.to(dtype);
}

}  // namespace

void add_bit_fields(OpTable& table) {
  table.add("unpack_bits(input; bits, signed=false)", unpack_bits);
  table.add("pack_bits(input; bits, dtype=\"uint8\")", pack_bits);
}

}  // namespace ks::descriptor
