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

  Value fetch(const Expr& piece) const {
    Index index = axes_of(shape_);
    index.back() = piece;
    return view(source_, shape_, index);
  }

  Value count(const Expr& bits, DType dtype) const {
    return iota(source_.lowering(), shape_, bits, dtype);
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
  const DType word = unsigned_of_size(size_of(x.dtype()));
  const Stream fields(x.to(word), floor_div(x.shape().back() * width, bits));
  const Expr first = floor_div(fields.position() * bits, width);
  const Expr shift = mod(fields.position() * bits, width);

  Value field = fields.fetch(first) >> fields.count(shift, word);
  if (width % bits != 0) {
    // What a field does not need from the word of its last bit lands above it, and is masked off.
    const Expr last = floor_div(fields.position() * bits + bits - 1, width);
    field = field | fields.fetch(last) << fields.count(width - shift, word);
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
  const DType word = unsigned_of_size(size_of(dtype));
  const Value masked = bits == 8 ? x.to(DType::UInt8) : x.to(DType::UInt8) & ((1 << bits) - 1);
  const Expr length = ceil_div(x.shape().back() * bits, width);
  Shape padding = x.shape();
  padding.back() = max(ceil_div(length * width, bits) - padding.back(), 0);
  const Stream words(concat({masked, full(x.lowering(), padding, 0, DType::UInt8)}, x.rank() - 1),
                     length);

  // A word starts `skipped` bits into its first field. Fields that start past its end shift out.
  const Expr first = floor_div(words.position() * width, bits);
  const Expr last = floor_div(words.position() * width + width - 1, bits);
  const Expr skipped = mod(words.position() * width, bits);
  Value packed = words.fetch(first).to(word);
  if (width % bits != 0) packed = packed >> words.count(skipped, word);
  for (int k = 1; k * bits < width + bits - std::gcd(bits, width); ++k) {
    packed = packed | words.fetch(min(first + k, last)).to(word)
                          << words.count(k * bits - skipped, word);
  }
  return packed.to(dtype);
}

}  // namespace

void add_bit_fields(OpTable& table) {
  table.add("unpack_bits(input; bits, signed=false)", unpack_bits);
  table.add("pack_bits(input; bits, dtype=\"uint8\")", pack_bits);
}

}  // namespace ks::descriptor
