#include "runtime/bundle/format.h"

#include <gmock/gmock.h>

#include <functional>

#include "codegen/ir/polynomial.h"
#include "runtime/bundle/bundle.h"
#include "runtime/support/system.h"

namespace ks::test {
namespace {

using testing::HasSubstr;

std::string fixture_bytes() { return File::open(FIXTURES "/version1.ksb").read(); }

// Why the bytes are refused. Empty if they are not.
std::string refusal(std::string_view bytes) {
  try {
    parse_bundle(bytes);
    return "";
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
}

std::string with_number(std::string bytes, std::size_t offset, std::int64_t number) {
  std::string encoded;
  bundle_format::append_number(encoded, number);
  return bytes.replace(offset, encoded.size(), encoded);
}

StepVariant& change(std::shared_ptr<const StepVariant>& variant) {
  const auto copy = std::make_shared<StepVariant>(*variant);
  variant = copy;
  return *copy;
}

// The fixture with one architecture and no code, so that it is nearly all plan.
Bundle small_bundle() {
  Bundle bundle = parse_bundle(fixture_bytes());
  bundle.descriptor.clear();
  bundle.codes.resize(1);
  const auto code = std::make_shared<LoadedCode>(LoadedCode{.binary = std::make_shared<Binary>()});
  for_each_variant(bundle.codes[0].plan, [&](auto& variant) { change(variant).code = code; });
  return bundle;
}

TEST(BundleFormat, WritesWhatItRead) {
  const std::string bytes = File::open(FIXTURES "/version2.ksb").read();
  EXPECT_TRUE(write_bundle(parse_bundle(bytes)) == bytes);
}

TEST(BundleFormat, SaysWhatIsWrongWithAFile) {
  const std::string bytes = fixture_bytes();
  EXPECT_THAT(refusal(""), HasSubstr("not a bundle"));
  EXPECT_THAT(refusal(R"({"version": 1})"), HasSubstr("not a bundle"));
  EXPECT_THAT(refusal(with_number(bytes, 8, 3)), HasSubstr("has version 3"));
  EXPECT_THAT(refusal(bytes + "\n"), HasSubstr("damaged"));
  EXPECT_THAT(refusal(with_number(bytes, bytes.size() / 2, 12345)), HasSubstr("checksum"));
}

TEST(BundleFormat, FindsEveryTruncationAndFlippedByte) {
  const std::string bytes = write_bundle(small_bundle());
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    ASSERT_THAT(refusal(bytes.substr(0, at)), HasSubstr(at < 8 ? "not a bundle" : "truncated"));
    std::string flipped = bytes;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
    ASSERT_NE(refusal(flipped), "") << at;
  }
}

// The checksum is right in these, so only the reader's own checks stand in the way.
TEST(BundleFormat, SurvivesAnyNumberAnywhere) {
  const std::string body = write_bundle(small_bundle()).substr(bundle_format::kHeaderBytes);
  int refused = 0;
  for (std::size_t at = 0; at + 8 <= body.size(); at += 5) {
    ASSERT_THAT(refusal(bundle_format::seal(body.substr(0, at))), HasSubstr("it ends"));
    const std::int64_t number = at % 2 ? INT64_MAX : -1;
    refused += !refusal(bundle_format::seal(with_number(body, at, number))).empty();
  }
  EXPECT_GT(refused, std::ssize(body) / 6);
}

TEST(BundleFormat, RefusesAPlanThatDoesNotHoldTogether) {
  const auto refusal_after = [](const std::function<void(Bundle&, KernelPlan&)>& edit) {
    Bundle bundle = small_bundle();
    edit(bundle, bundle.codes[0].plan.kernels[0]);
    try {
      write_bundle(bundle);
    } catch (const std::invalid_argument& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  const auto nested = [](int depth) {
    Expr size = 1;
    while (depth-- > 0) size = polynomial::from_atom(AtomKind::Min, 0, size, 5, {0, 5});
    return size;
  };
  const std::pair<std::string, std::function<void(Bundle&, KernelPlan&)>> cases[] = {
      {"a dim's opt", [](Bundle& b, KernelPlan&) { b.graph.dims[1].opt = 1; }},
      {"a dim is 3", [](Bundle& b, KernelPlan&) { b.pipeline.slots = {Expr::dim(3, {0, 9})}; }},
      {"number of strides", [](Bundle& b, KernelPlan&) { b.graph.inputs[0].strides.pop_back(); }},
      {"a shape tensor", [](Bundle& b, KernelPlan&) { b.graph.inputs[2].values = {1, 2}; }},
      {"a buffer's output", [](Bundle& b, KernelPlan&) { b.graph.outputs.clear(); }},
      {"a buffer's slot", [](Bundle& b, KernelPlan&) { b.pipeline.slots.clear(); }},
      {"a bound buffer", [](Bundle& b, KernelPlan&) { b.pipeline.buffers.pop_back(); }},
      {"planned steps", [](Bundle& b, KernelPlan&) { b.pipeline.steps.pop_back(); }},
      {"a step's dim", [](Bundle&, KernelPlan& step) { step.dims = {-1}; }},
      {"alignments", [](Bundle&, KernelPlan& step) { change(step.base).rendered.alignments = {}; }},
      {"an alignment is 0",
       [](Bundle&, KernelPlan& step) { change(step.base).rendered.alignments[0] = 0; }},
      {"has guards", [](Bundle&, KernelPlan& step) { change(step.general).rendered.guards = {1}; }},
      {"an argument's binding",
       [](Bundle&, KernelPlan& step) {
         change(step.base).rendered.launches[0].arguments[0].value = 99;
       }},
      {"a cluster's size",
       [](Bundle&, KernelPlan& step) { change(step.base).rendered.launches[0].cluster = 0; }},
      {"a step's kernel",
       [](Bundle& b, KernelPlan&) {
         std::swap(b.codes[0].plan.steps[0], b.codes[0].plan.steps[1]);
       }},
      {"256 deep", [&](Bundle& b, KernelPlan&) { b.pipeline.slots[0] = nested(257); }},
  };
  for (const auto& [message, edit] : cases) EXPECT_THAT(refusal_after(edit), HasSubstr(message));
  EXPECT_EQ(refusal_after([&](Bundle& b, KernelPlan&) { b.pipeline.slots[0] = nested(256); }), "");
}

TEST(BundleFormat, LimitsAllListsTogether) {
  std::string body(16, '\0');  // No descriptor and no name.
  for (const std::int64_t number : {0, 0, 0, 0, 3 << 18, 0, 3 << 18}) {
    bundle_format::append_number(body, number);  // Many slots, of which the first has many terms.
  }
  EXPECT_THAT(refusal(bundle_format::seal(body)), HasSubstr("more than 1048576 entries"));
}

}  // namespace
}  // namespace ks::test
