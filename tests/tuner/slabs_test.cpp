// Checking large results in parts. The whole reference says what each part must be.

#include "tuner/worker/slabs.h"

#include <gmock/gmock.h>

#include "codegen/descriptor/descriptor.h"
#include "codegen/reference/inputs.h"
#include "support/script.h"
#include "tuner/worker/output_check.h"
#include "tuner/worker/step_inputs.h"

namespace ks {
namespace {

using testing::HasSubstr;

constexpr std::int64_t kElements = 256;

struct Subject {
  explicit Subject(const std::string& ops)
      : graph(parse_descriptor(test::from_script(R"(
          n = dim(min=1, opt=90, max=200)
          x = input(dtype=float32, shape=[n, 48])
          w = input(dtype=float32, shape=[48])
          p = input(dtype=uint8, shape=[n, 18])
          i = input(dtype=int64, shape=[n], range=[0, 89])
          )" + ops + "\noutput(y)"))),
        node(graph.outputs[0].node),
        reference(std::make_shared<SlabReference>(
            graph, graph.opt_dims(),
            reference::bind_inputs(graph, reference::generate_inputs(graph, graph.opt_dims())))),
        whole(reference->whole({&node, 1}).front()),
        slabs(reference->divide(node, kElements)) {}

  // It knows only the first slab.
  OutputCheck check() const {
    return {reference, node, {slabs, {{0, reference->slab(node, slabs, 0)}}}};
  }

  Graph graph;
  NodeId node;
  std::shared_ptr<SlabReference> reference;
  reference::Estimate whole;
  Slabs slabs;
};

TEST(Slabs, AreThePartsOfTheWholeResult) {
  for (const char* ops : {
           "a = gelu(x)\ny = mul(a, w)",
           "y = softmax(x, dim=1)",
           "y = softmax(x, dim=0)",
           "a = exp(x)\ny = sum(a, dim=0)",
           "a = exp(x)\ny = cumsum(a, dim=1)",
           "a = exp(x)\nb = transpose(a, dim0=0, dim1=1)\ny = flip(b, dims=[0])",
           "a = exp(x)\nb = reshape(a, shape=['n*8', 6])\ny = argmax(b, dim=1)",
           "a = unpack_bits(p, bits=3)\ny = mul(a, x)",
           "a = exp(x)\ny = cat(a, x, dim=1)",
           "a = index_select(x, i, dim=0)\ny = exp(a)",
           "a = arange(start=0, end=48)\ny = add(x, a)",
           "y = linear(x, x)",
           "a = unpack_bits(p, bits=3)\nb = mul(a, w)\ny = linear(w, b)",
           "a = reshape(x, shape=[n, 6, 8])\nb = select(a, dim=0, index=0)\ny = linear(a, b)",
           "a = linear(x, x)\ny = scaled_dot_product_attention(x, x, x, a)",
           ("a = reshape(x, shape=[n, 6, 8])\n"
            "y = scaled_dot_product_attention(a, a, a, is_causal=true)"),
       }) {
    SCOPED_TRACE(ops);
    const Subject subject(ops);
    ASSERT_GE(subject.slabs.count, 8);
    std::int64_t covered = 0;
    for (std::int64_t k = 0; k < subject.slabs.count; ++k) {
      const reference::Estimate slab = subject.reference->slab(subject.node, subject.slabs, k);
      EXPECT_EQ(slab.value, slab_of(subject.whole.value, subject.slabs, k)) << k;
      covered += slab.value.size();
    }
    EXPECT_EQ(covered, subject.whole.value.size());
  }
}

TEST(Slabs, AreNotMadeOfAResultThatNeedsEverything) {
  EXPECT_EQ(Subject("a = exp(x)\nb = sum(a)\ny = div(a, b)").slabs.count, 1);
}

TEST(OutputCheck, FindsAWrongElementInAnySlab) {
  const Subject subject("y = softmax(x, dim=1)");
  const HostTensor& right = subject.whole.value;
  for (const bool has_default : {true, false}) {
    OutputCheck check = subject.check();
    if (has_default) {
      EXPECT_EQ(check.mismatch(right, true), std::nullopt);
    }
    for (std::int64_t place = 0; place < right.size(); place += 431) {
      for (const double factor : {1.001, std::nan("")}) {
        HostTensor wrong = right;
        wrong.set(place, Scalar::from_real(right.dtype, factor * right.get(place).real()));
        EXPECT_THAT(check.mismatch(wrong, false).value_or(""), HasSubstr("1 of")) << place;
      }
    }
  }
}

TEST(OutputCheck, AllowsOtherRounding) {
  const Subject subject("y = softmax(x, dim=1)");
  OutputCheck check = subject.check();
  HostTensor values = subject.whole.value;
  EXPECT_EQ(check.mismatch(values, true), std::nullopt);
  for (std::int64_t place = 1000; place < values.size(); ++place) {
    values.set(place, Scalar::from_bits(values.dtype, values.get(place).bits() + 1));
  }
  EXPECT_EQ(check.mismatch(values, false), std::nullopt);
}

TEST(StepInputs, ComeWithoutRunningALargeModelUpToTheStep) {
  // Its first input alone would take 16 TB.
  const Graph graph = parse_descriptor(test::from_script(R"(
    x = input(dtype=float32, shape=[64, 262144, 262144])
    a = sum(x, dim=[1, 2])
    y = cumsum(a, dim=0)
    output(y))"));
  const reference::NodeValues values = step_inputs(graph, {}, fuse(graph).steps.back(), {});
  ASSERT_EQ(values.size(), 1);
  EXPECT_EQ(values.begin()->second.size(), 64);
}

TEST(StepInputs, KeepPositionsThatEarlierStepsCountInRange) {
  const Graph graph = parse_descriptor(test::from_script(R"(
    table = input(dtype=float32, shape=[514, 8])
    mask = input(dtype=int64, shape=[1, 512])
    counts = cumsum(mask, dim=1)
    kept = mul(counts, mask)
    positions = add(kept, 1)
    y = embedding(table, positions)
    output(y))"));
  const reference::NodeValues values = step_inputs(graph, {}, fuse(graph).steps.back(), {});
  EXPECT_NO_THROW(reference::interpret(graph, {}, values, {&graph.outputs[0].node, 1}));
}

}  // namespace
}  // namespace ks
