// A fault planted in one of our own templates is caught, and the template as it stands is not.
#include <gmock/gmock.h>

#include "client/client.h"
#include "codegen/descriptor/descriptor.h"
#include "codegen/ir/kernel.h"
#include "codegen/render/amalgamate.h"
#include "codegen/render/render.h"
#include "codegen/schedules/products/schedules.h"
#include "runtime/program/sized_kernel.h"
#include "support/script.h"

namespace ks::sim {
namespace {

using testing::HasSubstr;

struct Victim {
  const char* script;  // Its first kernel runs, on zeros.
  Config settings;     // These replace the default config's.
  int sm = 80;         // On 90, the config starts as wgmma_gemm's.
};

struct PlantedFault {
  const char* name;
  Victim victim;
  const char* sound;   // Text of the kernel's source, all of whose occurrences
  const char* faulty;  // become this.
  CuResult status;
  const char* cause;
};

const Victim kMap = {R"(
    x = input(dtype=float32, shape=[1003])
    y = neg(x)
    output(y))"};
const Victim kWholePackets = {R"(
    x = input(dtype=float32, shape=[1000])
    y = neg(x)
    output(y))"};
const Victim kOddRows = {R"(
    x = input(dtype=float32, shape=[6, 1003])
    y = softmax(x, dim=1)
    output(y))",
                         {{"width", 4}, {"team", 128}, {"block", 128}}};
const Victim kShortRows = {R"(
    x = input(dtype=float32, shape=[8, 100])
    y = softmax(x, dim=1)
    output(y))"};
const Victim kUnpack = {R"(
    packed = input(dtype=uint8, shape=[6144])
    fields = unpack_bits(packed, bits=3)
    output(fields))"};
const Victim kTranspose = {R"(
    x = input(dtype=float32, shape=[72, 100])
    turned = permute(x, dims=[1, 0])
    y = contiguous(turned)
    output(y))"};
const Victim kColumns = {R"(
    x = input(dtype=float32, shape=[301, 140])
    y = sum(x, dim=0)
    top = amax(x, dim=0)
    output(y, top))",
                         {{"team", 8}, {"block", 256}, {"splits", 1}}};
const Victim kScan = {R"(
    x = input(dtype=float32, shape=[3, 2048])
    y = cumsum(x, dim=1)
    output(y))",
                      {{"team", 128}, {"block", 128}, {"splits", 1}}};
const Victim kGemm = {R"(
    x = input(dtype=float16, shape=[60, 504])
    w = input(dtype=float16, shape=[70, 504])
    y = linear(x, w)
    output(y))"};
const Victim kDequantizeFirst = {R"(
    x = input(dtype=float16, shape=[70, 64])
    codes = input(dtype=int8, shape=[40, 64])
    w = cast(codes, dtype=float16)
    y = linear(x, w)
    output(y))",
                                 {{"schedule", schedule_number("dequantize_first").value()}}};
const Victim kByteGemm = {R"(
    x = input(dtype=int8, shape=[20, 5, 32])
    scales = input(dtype=float32, shape=[20, 5, 1])
    w = input(dtype=int8, shape=[160, 36])
    blocks = mul(x, scales)
    left = reshape(blocks, shape=[20, 160])
    right = cast(w, dtype=float32)
    y = matmul(left, right)
    output(y))"};
const Victim kPrefill = {R"(
    x = input(dtype=float16, shape=[60, 32])
    y = scaled_dot_product_attention(x, x, x)
    output(y))"};
const Victim kDecoding = {R"(
    q = input(dtype=float16, shape=[4, 32])
    k = input(dtype=float16, shape=[600, 32])
    y = scaled_dot_product_attention(q, k, k)
    output(y))",
                          {{"splits", 1}}};

const Victim kMmaGemv = {R"(
    x = input(dtype=float16, shape=[5, 3328])
    packed = input(dtype=uint8, shape=[32, 26, 64])
    scale = input(dtype=float16, shape=[32, 26, 1])
    codes = unpack_bits(packed, bits=4)
    groups = mul(codes, scale)
    w = reshape(groups, shape=[32, 3328])
    y = linear(x, w)
    output(y))",
                         {{"slices", 4}, {"splits", 2}, {"stages", 2}}};
// Its scales are too many to copy at once.
const Victim kLongMmaGemv = {R"(
    x = input(dtype=float16, shape=[16, 4096])
    packed = input(dtype=uint8, shape=[128, 128, 16])
    scale = input(dtype=float32, shape=[128, 128, 1])
    codes = unpack_bits(packed, bits=4)
    groups = mul(codes, scale)
    wide = reshape(groups, shape=[128, 4096])
    w = cast(wide, dtype=float16)
    y = linear(x, w)
    output(y))",
                             {{"splits", 1}}};

const Victim kWgmma = {R"(
    x = input(dtype=float16, shape=[100, 328])
    w = input(dtype=float16, shape=[70, 328])
    y = linear(x, w)
    output(y))",
                       {{"rows", 128}, {"stages", 2}},
                       90};
const Victim kDequantizingWgmma = {R"(
    x = input(dtype=float16, shape=[40, 328])
    codes = input(dtype=int8, shape=[40, 328])
    w = cast(codes, dtype=float16)
    y = linear(x, w)
    output(y))",
                                   {{"stages", 2}},
                                   90};

constexpr const char* kBarrier = "__syncthreads();";

const PlantedFault kPlantedFaults[] = {
    {"RowBarrier", kOddRows, kBarrier, "", LaunchFailed, "race"},
    {"TransposeBarrier", kTranspose, kBarrier, "", LaunchFailed, "race"},
    {"ColumnBarrier", kColumns, "__syncthreads();\n", "\n", LaunchFailed, "race"},
    {"ColumnBarrierBeforeReuse", kColumns, "__syncthreads();  // The next", "//", LaunchFailed,
     "race"},
    {"ScanBarrierBeforeReuse", kScan, "__syncthreads();  // The next", "//", LaunchFailed, "race"},
    {"ExitBeforeABarrier", kOddRows, "if (rank % kWarp == from)",
     "if (rank == 5) asm volatile(\"exit;\"); if (rank % kWarp == from)", LaunchFailed,
     "has exited"},
    {"MapGuard", kWholePackets, "if (item < lattice.size())", "", IllegalAddress, "past the end"},
    {"TailOfALoad", kOddRows, "(first <= i) & (i < last) ?", "true ?", IllegalAddress,
     "past the end"},
    {"TailOfAStore", kMap, "if (at.is_tail()) return store_first(p, v, at.count);", "",
     IllegalAddress, "write"},
    {"RowGuard", kShortRows, "if (Together || step < span.end)", "", IllegalAddress,
     "past the end"},
    {"TileGuard", kTranspose, "if (!Config::kRagged || tile.contains(line + down, column))", "",
     IllegalAddress, "read"},
    {"IdleLoaders", kUnpack, "words + loader * kWords", "words + thread * kWords", IllegalAddress,
     "past the end"},
    {"MisalignedVectorLoad", kOddRows, "read_run<4>", "read_run<16>", MisalignedAddress,
     "16-byte read"},
    {"MisalignedVectorStore", kOddRows, "write_run<4,", "write_run<16,", MisalignedAddress,
     "16-byte write"},
    {"RingWait", kMmaGemv, "await_copies<kStages - 1>();", "", LaunchFailed, "unfinished cp.async"},
    {"StretchWait", kLongMmaGemv, ": await_copies<0>()", ": void()", LaunchFailed,
     "unfinished cp.async"},
    {"RingBarrier", kMmaGemv, "__syncwarp();\n      sums", "sums", LaunchFailed, "race"},
    {"SpanBarrierBeforeReuse", kLongMmaGemv, "break;\n    __syncthreads();", "break;", LaunchFailed,
     "race"},
    {"SplitRelease", kMmaGemv, "atom.acq_rel", "atom.acquire", LaunchFailed, "race"},
    {"SplitAcquire", kMmaGemv, "atom.acq_rel", "atom.release", LaunchFailed, "race"},
    {"SplitBarrier", kMmaGemv, "__syncthreads();\n    return __sync", "return __sync", LaunchFailed,
     "race"},
    {"LastRound", kMmaGemv, "if (round < tile.end) {", "{", IllegalAddress, "read"},
    {"GemmWait", kGemm, "await_copies<kStages - 2>();", "", LaunchFailed, "unfinished cp.async"},
    {"GemmWaitOneShort", kGemm, "await_copies<kStages - 2>", "await_copies<kStages - 1>",
     LaunchFailed, "unfinished cp.async"},
    {"GemmBarrier", kGemm, "__syncthreads();  // All threads'", "//", LaunchFailed, "race"},
    {"GemmBarrierBeforeReuse", kGemm, "__syncthreads();  // The sums", "//", LaunchFailed, "race"},
    {"GemmCopyPastTheEnd", kGemm, "stage, step < tile_.end)", "stage, true)", LaunchFailed,
     "unfinished cp.async"},
    {"DequantizedTileBarrier", kDequantizeFirst, "__syncthreads();  // The whole", "//",
     LaunchFailed, "race"},
    {"ScalesInTheWrongStage", kByteGemm, "row_groups_.put(stage)", "row_groups_.put(0)",
     LaunchFailed, "race"},
    {"ScalesPastK", kByteGemm, "least(k, size_k_ - 1)", "k", IllegalAddress, "past the end"},
    {"TurnedBytesPastK", kByteGemm, "held_[i] = !Edges::kSizeK", "held_[i] = true", IllegalAddress,
     "read"},
    {"AttentionWaitOneShort", kDecoding, "Config::kStages - 2>", "Config::kStages - 1>",
     LaunchFailed, "unfinished cp.async"},
    {"AttentionBarrier", kDecoding, "__syncthreads();  // All threads'", "//", LaunchFailed,
     "race"},
    {"AttentionBarrierBeforeReuse", kPrefill, "__syncthreads();  // The outputs", "//",
     LaunchFailed, "race"},
    {"SoftmaxJoinBarrier", kDecoding, "__syncthreads();  // Every warp's", "//", LaunchFailed,
     "race"},
    {"GemmWarpBarrier", kGemm, "__syncwarp();", "", LaunchFailed, "race"},
    {"WgmmaBarriersNotReady", kWgmma, "__syncthreads();  // The barriers", "//", LaunchFailed,
     "race"},
    {"WgmmaFullStage", kWgmma, "stage.await_full();", "", LaunchFailed, "missing wait"},
    {"WgmmaEmptyStage", kWgmma, "stage.await_empty();", "", LaunchFailed, "missing wait"},
    {"WgmmaEarlyRelease", kWgmma, "await_products<1>", "await_products<2>", LaunchFailed,
     "may still read"},
    {"WgmmaNoRelease", kWgmma, "if (step > tile.begin) spent.release();", "", LaunchFailed,
     "endless wait"},
    {"WgmmaOneConsumerCounted", kWgmma, "initialise(Config::kConsumers *", "initialise(",
     LaunchFailed, "wait"},
    {"WgmmaBytesExpected", kWgmma, "expecting(kCopiedBytes)", "expecting(kCopiedBytes + 16)",
     LaunchFailed, "16 bytes"},
    {"WgmmaLastWait", kWgmma, "await_products<0>();  // The last", "//", LaunchFailed,
     "unfinished wgmma"},
    {"WgmmaFence", kWgmma, "    fence_products();", "", LaunchFailed, "missing wgmma.fence"},
    {"WgmmaProxyFence", kDequantizingWgmma, "fence_async_proxy();  // The tensor", "//",
     LaunchFailed, "missing fence.proxy.async"},
    {"WgmmaLanesNotMet", kDequantizingWgmma, "__syncwarp();         // One lane", "//",
     LaunchFailed, "race"},
};

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

// Lets SizedKernel launch in the client's context, which a fault may ruin.
class ClientModule : public Module {
 public:
  ClientModule(Client& client, int sm, const std::string& source)
      : function_(client.load(cuda_compiler(sm)->compile(source).ptx, kEntryPoint)) {}

  void launch(const Grid& grid, std::span<const uint64_t> arguments, Stream stream) const override {
    constexpr int kMostDynamicSharedBytes = 8;
    check(cuFuncSetAttribute(function_, kMostDynamicSharedBytes,
                             static_cast<int>(grid.shared_bytes)));
    void* block = const_cast<uint64_t*>(arguments.data());
    check(cuLaunchKernel(function_, grid.tasks.x, 1, 1, grid.threads.x, 1, 1, grid.shared_bytes,
                         stream, &block, nullptr));
  }

  void encode(const TensorMap<int64_t>& map, const void* base, uint64_t* slots) const override {
    const auto sizes = std::bit_cast<std::array<uint64_t, 3>>(map.sizes);
    const auto strides = std::bit_cast<std::array<uint64_t, 2>>(map.strides);
    const uint32_t box[] = {128U / map.element_bytes, static_cast<uint32_t>(map.box_rows), 1};
    const uint32_t steps[] = {1, 1, 1};
    CuTensorMap encoded;
    check(cuTensorMapEncodeTiled(&encoded, map.element_bytes - 1, 3,
                                 reinterpret_cast<CuPointer>(base) + map.offset, sizes.data(),
                                 strides.data(), box, steps, 0, 3, 0, 0));
    std::ranges::copy(encoded.opaque, slots);
  }

 private:
  CuHandle function_;
};

int run(Client& client, const Problem& problem, const RenderedKernel& rendered) {
  const auto zeros = [&](int64_t bytes) {
    return reinterpret_cast<void*>(client.upload(std::vector<char>(std::max<int64_t>(bytes, 1))));
  };
  std::vector<void*> bindings;
  for (const KernelBuffer& buffer : problem.kernel.buffers)
    bindings.push_back(zeros(buffer.size.constant() * size_of(buffer.dtype)));
  const ClientModule module(client, problem.target.sm, rendered.source);
  SizedKernel(rendered, module, {})
      .launch({bindings, zeros(rendered.scratch_bytes.constant())}, nullptr);
  return cuCtxSynchronize();
}

using PlantedFaults = testing::TestWithParam<PlantedFault>;

TEST_P(PlantedFaults, IsCaught) {
  const PlantedFault& fault = GetParam();
  const Pipeline pipeline = fuse(parse_descriptor(test::from_script(fault.victim.script)));
  const Problem problem{*pipeline.steps.at(0).kernel, typical_cuda_target(fault.victim.sm)};
  Config config = default_config(problem);
  if (fault.victim.sm == 90) config = default_configs(problem).back();
  for (const auto& [name, value] : fault.victim.settings) config.at(name) = value;
  RenderedKernel rendered = render(problem, config);
  rendered.source = amalgamate(rendered.source);
  ASSERT_NE(rendered.source.find(fault.sound), std::string::npos) << "the template has changed";

  Client client(fault.victim.sm);
  ASSERT_EQ(run(client, problem, rendered), Success) << kernsmithSimLastError();
  rendered.source = replace_all(rendered.source, fault.sound, fault.faulty);
  ASSERT_EQ(run(client, problem, rendered), fault.status) << kernsmithSimLastError();
  EXPECT_THAT(kernsmithSimLastError(),
              testing::AllOf(HasSubstr("kernel kernsmith_kernel, block ("), HasSubstr("thread ("),
                             HasSubstr("PTX line "), HasSubstr(fault.cause)));
}

// NOLINTNEXTLINE(*-naming)
void PrintTo(const PlantedFault& fault, std::ostream* out) { *out << fault.name; }

INSTANTIATE_TEST_SUITE_P(, PlantedFaults, testing::ValuesIn(kPlantedFaults),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ks::sim
