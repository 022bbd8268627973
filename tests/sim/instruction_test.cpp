// Single instructions, against values worked out from the PTX ISA's semantics.
#include <gmock/gmock.h>

#include <random>

#include "client/client.h"

namespace ks::sim {
namespace {

// Code leaves its answer in h (16 bits), r (32), d (64) or p. t, u and q are spare.
struct Case {
  const char* code;
  uint64_t expected;
};

std::string kernel_of(const std::string& code, int sm = 90) {
  return ".version 8.0\n.target sm_" + std::to_string(sm) + R"(
.address_size 64
.visible .entry k(.param .u64 out) {
  .reg .b16 h; .reg .b32 r, t, u; .reg .b64 d, e, at; .reg .pred p, q; .shared .align 16 .b8 s[16];
  mov.b16 h, 0; mov.b32 r, 0; mov.b64 d, 0; mov.pred p, 0;
  )" + code +
         R"(;
  cvt.u64.u16 e, h; or.b64 d, d, e; cvt.u64.u32 e, r; or.b64 d, d, e; @p or.b64 d, d, 1;
  ld.param.u64 at, [out]; st.u64 [at], d;
})";
}

void expect_all(std::initializer_list<Case> cases) {
  Client client(90);
  const CuPointer out = client.allocate(8);
  for (const Case& c : cases) {
    SCOPED_TRACE(c.code);
    check(client.launch(client.load(kernel_of(c.code)), {1, 1}, out));
    const uint64_t actual = client.download<uint64_t>(out, 1)[0];
    EXPECT_EQ(actual, c.expected) << std::hex << actual << " should be " << c.expected;
  }
}

TEST(SimInstructions, IntegerArithmetic) {
  expect_all({
      {"add.s16 h, 0x7fff, 2", 0x8001},
      {"add.s64 d, 0xffffffff, 1", 0x100000000},
      {"add.sat.s32 r, 0x7fffffff, 5", 0x7fffffff},
      {"sub.sat.s32 r, -2147483647, 5", 0x80000000},
      {"add.cc.u32 t, -1, 1; addc.cc.u32 t, -1, 0; addc.u32 r, 5, 6", 12},
      {"sub.cc.u64 e, 0, 1; subc.cc.u64 e, 0, 0; subc.u64 d, 9, 3", 5},
      {"mad.lo.cc.u32 t, 0xffff, 0x10001, 1; madc.hi.u32 r, 0x80000000, 4, 10", 13},
      {"mul.hi.s32 r, -2, 0x40000000", 0xffffffff},
      {"mul.hi.u32 r, -2, 0x40000000", 0x3fffffff},
      {"mul.hi.s16 h, -256, 512", 0xfffe},
      {"mul.hi.u64 d, -1, -1", 0xfffffffffffffffe},
      {"mul.hi.s64 d, -1, 2", ~0ULL},
      {"mul.wide.s16 r, -3, 4", 0xfffffff4},
      {"mul.wide.u16 r, 0xffff, 0xffff", 0xfffe0001},
      {"mad.wide.s32 d, -1, 8, 0x100000000", 0xfffffff8},
      {"mul24.lo.s32 r, 0x00ffffff, 3", 0xfffffffd},
      {"mul24.hi.u32 r, 0xff800000, 0x800000", 0x40000000},
      {"div.s32 r, -7, 2", 0xfffffffd},
      {"rem.s32 r, -7, 2", 0xffffffff},
      {"div.s32 r, 0x80000000, -1", 0x80000000},
      {"div.u16 h, 0xfffe, 2", 0x7fff},
      {"rem.u64 d, 0x100000005, 0x100000000", 5},
      {"abs.s16 h, -5", 5},
      {"neg.s64 d, 1", ~0ULL},
      {"min.s16 h, -1, 1", 0xffff},
      {"min.u16 h, 0xffff, 1", 1},
      {"max.relu.s32 r, -4, -9", 0},
      {"mov.b32 t, 0xffff0002; mov.b32 u, 0x00018000; max.s16x2 r, t, u", 0x00010002},
      {"sad.s32 r, -3, 4, 10", 17},
      {"vadd4.s32.s32.u32.sat r, 0x7f80ff01, 0x01ff0102, t", 0x7f7f0003},
      {"vavrg2.s32.s32.s32 r, 0xffff0001, 0xfffe0002, t", 0xfffe0002},
      {"vset4.s32.s32.lt.add r, 0xff008001, 0, 10", 12},
      {"dp4a.s32.u32 r, 0xff02ff01, 0xff030405, 1000", 1000 + 5 - 4 + 6 - 255},
      {"dp2a.hi.s32.s32 r, 0xffff0100, 0xfe03aaaa, 1", 1 + 256 * 3 + 2},
  });
}

TEST(SimInstructions, Bits) {
  expect_all({
      {"shl.b32 r, 1, 32", 0},
      {"shl.b16 h, 0x0101, 8", 0x0100},
      {"shr.s16 h, 0x8000, 99", 0xffff},
      {"shr.u16 h, 0x8000, 15", 1},
      {"shr.s64 d, 0x8000000000000000, 64", ~0ULL},
      {"shf.l.wrap.b32 r, 0x89abcdef, 0x01234567, 40", 0x23456789},
      {"shf.l.clamp.b32 r, 0x89abcdef, 0x01234567, 40", 0x89abcdef},
      {"shf.r.wrap.b32 r, 0x89abcdef, 0x01234567, 0", 0x89abcdef},
      {"shf.r.clamp.b32 r, 0x89abcdef, 0x01234567, 4", 0x789abcde},
      {"lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a},
      {"lop3.b32 r, 0x12345678, 0x000f000f, 0x64006400, 0xea", 0x64046408},
      {"prmt.b32 r, 0x33221100, 0x77665544, 0x0257", 0x00225577},
      {"prmt.b32 r, 0x00807f00, 0, 0xa291", 0xff80007f},
      {"prmt.b32.f4e r, 0x33221100, 0x77665544, 3", 0x66554433},
      {"prmt.b32.b4e r, 0x33221100, 0x77665544, 1", 0x66770011},
      {"prmt.b32.rc8 r, 0x33221100, 0x77665544, 2", 0x22222222},
      {"prmt.b32.ecl r, 0x33221100, 0x77665544, 1", 0x33221111},
      {"prmt.b32.ecr r, 0x33221100, 0x77665544, 2", 0x22221100},
      {"prmt.b32.rc16 r, 0x33221100, 0x77665544, 1", 0x33223322},
      {"popc.b64 r, 0xf00000000f", 8},
      {"clz.b32 r, 0", 32},
      {"clz.b64 r, 0x100000000", 31},
      {"brev.b64 d, 0x0000000100000003", 0xc000000080000000},
      {"bfind.u32 r, 0", 0xffffffff},
      {"bfind.s32 r, -9", 3},
      {"bfind.shiftamt.u64 r, 0x10", 59},
      {"fns.b32 r, 0xaaaaaaaa, 3, 1", 3},
      {"fns.b32 r, 0xaaaaaaaa, 2, -1", 1},
      {"bfe.u32 r, 0xabcd1234, 12, 8", 0xd1},
      {"bfe.s32 r, 0xabcd1234, 12, 8", 0xffffffd1},
      {"bfe.s32 r, 0x80000000, 28, 8", 0xfffffff8},
      {"bfe.s32 r, -1, 4, 0", 0},
      {"bfe.s64 d, 0x8000000000000000, 200, 4", ~0ULL},
      {"bfi.b32 r, 0xabc, 0x11111111, 28, 12", 0xc1111111},
      {"bfi.b64 d, 0xff, 0, 28, 8", 0xff0000000},
      {"szext.wrap.s32 r, 0x1f8, 8", 0xfffffff8},
      {"szext.wrap.u32 r, -1, 32", 0},
      {"bmsk.wrap.b32 r, 1, 2", 6},
      {"bmsk.clamp.b32 r, 28, 99", 0xf0000000},
      {"cnot.b32 r, 0", 1},
      {"mov.b32 t, 0x12345678; mov.b32 {_, h}, t", 0x1234},
      {"mov.b32 t, 1; mov.b32 u, 2; mov.b64 d, {t, u}", 0x200000001},
  });
}

TEST(SimInstructions, Comparisons) {
  expect_all({
      {"setp.lt.s16 p, -1, 0", 1},
      {"setp.lo.u32 p, -1, 0", 0},
      {"setp.ge.s64 p, 0x80000000, 1", 1},
      {"setp.ne.f32 p, 0f7fc00000, 0f00000000", 0},
      {"setp.neu.f32 p, 0f7fc00000, 0f00000000", 1},
      {"setp.gtu.f64 p, 1.0, 2.0", 0},
      {"setp.nan.f64 p, 1.0, 0d7ff8000000000000", 1},
      {"setp.eq.f32 p, 0f80000000, 0f00000000", 1},
      {"setp.eq.ftz.f32 p, 0f00000001, 0f00000000", 1},
      {"mov.pred q, 0; setp.gt.and.s32 q|p, 1, 2, !q", 1},
      {"set.lt.f32.s32 r, 1, 2", 0x3f800000},
      {"set.lt.u32.f32 r, 1.0, 2.0", 0xffffffff},
      {"mov.b32 t, 0x3c004000; mov.b32 u, 0x40003c00; set.lt.f16x2.f16x2 r, t, u", 0x3c000000},
      {"slct.s32.f32 r, 1, 2, 0f80000000", 1},
      {"slct.s32.f32 r, 1, 2, 0f7fc00000", 2},
      {"testp.subnormal.f32 p, 0f00000001", 1},
      {"testp.finite.f64 p, 0d7ff0000000000000", 0},
  });
}

TEST(SimInstructions, FloatArithmetic) {
  expect_all({
      // 1 + 2^-24 is a tie.
      {"add.rn.f32 r, 0f3f800000, 0f33800000", 0x3f800000},
      {"add.rp.f32 r, 0f3f800000, 0f33800000", 0x3f800001},
      {"sub.rm.f32 r, 1.0, 1.0", 0x80000000},
      {"mul.rz.f32 r, 0f7f7fffff, 2.0", 0x7f7fffff},
      {"mul.f32 r, 0f00800000, 0.5", 0x00400000},
      {"mul.ftz.f32 r, 0f80800000, 0.5", 0x80000000},
      {"add.sat.f32 r, 0f7fc00000, 1.0", 0},
      {"mul.f32 r, 0f7f800000, 0.0", 0x7fffffff},
      {"fma.rn.f32 r, 0f3f800001, 0f3f800001, 0fbf800002", 0x28800000},
      {"div.rz.f32 r, 1.0, 3.0", 0x3eaaaaaa},
      {"div.rn.f32 r, 1.0, 3.0", 0x3eaaaaab},
      {"div.approx.f32 r, 1.0, 0f7f000000", 0},
      {"div.rp.f64 d, 1.0, 3.0", 0x3fd5555555555556},
      {"sqrt.rp.f32 r, 2.0", 0x3fb504f4},
      {"rcp.approx.ftz.f64 d, 3.0", 0x3fd5555500000000},
      {"rsqrt.approx.f32 r, 0f80000000", 0xff800000},
      {"ex2.approx.f32 r, 0fff800000", 0},
      {"ex2.approx.f32 r, -149.0", 1},
      {"ex2.approx.f32 r, 128.0", 0x7f800000},
      {"ex2.approx.f32 r, 0f7fc00000", 0x7fffffff},
      {"lg2.approx.f32 r, 0.0", 0xff800000},
      {"min.f32 r, 0f7fc00000, 2.0", 0x40000000},
      {"min.NaN.f32 r, 0f7fc00000, 2.0", 0x7fffffff},
      {"min.f32 r, 0.0, 0f80000000", 0x80000000},
      {"max.f64 d, 0d8000000000000000, 0.0", 0},
      {"copysign.f64 d, -1.0, 2.0", 0xc000000000000000},
      {"abs.f32 r, -1.5", 0x3fc00000},
      {"mov.b32 t, 0x7bff3c00; add.f16x2 r, t, t", 0x7c004000},
      {"mov.b32 t, 0x3f80bf80; neg.bf16x2 r, t", 0xbf803f80},
      {"mov.b32 t, 0x00010200; add.ftz.f16x2 r, t, t", 0},
      {"mov.b32 t, 0x3c00c000; mov.b32 u, 0x3c003c00; fma.rn.relu.f16x2 r, t, u, u", 0x40000000},
      // 1.5 * 1.0234375 is a tie in bf16, which an addend of 2^-100 breaks.
      {"mov.b32 t, 0x3fc03fc0; mov.b32 u, 0x3f833f83; mov.b32 r, 0x0d808d80;"
       "fma.rn.bf16x2 r, t, u, r",
       0x3fc53fc4},
  });
}

TEST(SimInstructions, Conversions) {
  expect_all({
      {"mov.b32 t, 0x1ff80; cvt.s32.s8 r, t", 0xffffff80},
      {"mov.b64 e, 0x180000000; cvt.s64.s32 d, e", 0xffffffff80000000},
      {"mov.b32 t, 0x1ff80; cvt.u8.u32 r, t", 0x80},
      {"mov.b32 t, 0x180; cvt.s8.u32 r, t", 0xffffff80},
      {"mov.b32 t, 0xff; cvt.u16.s8 r, t", 0xffff},
      {"cvt.sat.u8.s32 h, -4", 0},
      {"cvt.sat.s16.u32 h, 0x80000000", 0x7fff},
      {"cvt.rni.s32.f32 r, 2.5", 2},
      {"cvt.rmi.s32.f32 r, -0.5", 0xffffffff},
      {"cvt.rzi.s32.f32 r, 3e9", 0x7fffffff},
      {"cvt.rzi.u32.f32 r, -1.5", 0},
      {"cvt.rzi.s8.f32 r, -300.0", 0xffffff80},
      {"cvt.rzi.s32.f32 r, 0f7fc00000", 0},
      {"cvt.rzi.s64.f32 d, 0f7fc00000", 0x8000000000000000},
      {"cvt.rzi.u64.f64 d, 1e30", ~0ULL},
      {"cvt.rpi.f32.f32 r, -0.5", 0x80000000},
      {"cvt.rn.f32.s32 r, 16777217", 0x4b800000},
      {"cvt.rp.f32.s32 r, 16777217", 0x4b800001},
      {"cvt.rz.f32.u32 r, 0xffffffff", 0x4f7fffff},
      {"cvt.rm.f32.u32 r, 0", 0},
      {"cvt.rm.f64.u64 d, 0", 0},
      {"cvt.rn.f32.u64 r, 0x8000008000000001", 0x5f000001},
      {"cvt.rz.f64.u64 d, -1", 0x43efffffffffffff},
      {"cvt.rn.f16.s32 h, 2049", 0x6800},
      {"cvt.rz.f32.f64 r, 1e300", 0x7f7fffff},
      {"cvt.rn.f16.f32 h, 65519.0", 0x7bff},
      {"cvt.rn.f16.f32 h, 65520.0", 0x7c00},
      {"cvt.rz.f16.f32 h, 1e9", 0x7bff},
      {"cvt.rm.f16.f32 h, -1e-30", 0x8001},
      {"cvt.rn.f16.f32 h, 0f33000000", 0},
      {"cvt.rn.f16.f32 h, 0f33000001", 1},
      {"cvt.rn.f16.f64 h, 0d3ff0020000000001", 0x3c01},
      {"cvt.rn.bf16.f32 h, 0f3f818000", 0x3f82},
      {"cvt.rn.bf16.f32 h, 0fffc00001", 0x7fff},
      {"cvt.rn.relu.f16x2.f32 r, 1.0, -1.0", 0x3c000000},
      {"cvt.rna.tf32.f32 r, 0f3f801000", 0x3f802000},
      {"cvt.rn.satfinite.e4m3x2.f32 h, 1000.0, -0.001953125", 0x7e81},
      {"cvt.rn.satfinite.e5m2x2.f32 h, 0f7f800000, 1.125", 0x7b3c},
      {"mov.b16 h, 0x7e81; cvt.rn.f16x2.e4m3x2 r, h; mov.b16 h, 0", 0x5f009800},
      {"mov.b32 t, 0x5f009800; cvt.rn.satfinite.e4m3x2.f16x2 h, t", 0x7e81},
      {"cvt.pack.sat.u8.s32.b32 r, 300, -5, 0x1234", 0x1234ff00},
      {"cvt.pack.sat.s16.s32 r, -40000, 7", 0x80000007},
  });
}

TEST(SimInstructions, MemoryAndAtomics) {
  expect_all({
      {"ld.shared.u32 r, [s]", 0xffffffff},  // poison
      {"st.shared.u32 [s], 0x80ff; ld.shared.s8 d, [s+1]", 0xffffffffffffff80},
      {"st.shared.v2.u16 [s+4], {1, 2}; cvta.shared.u64 e, s; ld.u32 r, [e+4]", 0x20001},
      {"cvta.shared.u64 e, s; isspacep.shared p, e", 1},
      {"cvta.shared.u64 e, s; isspacep.global p, e", 0},
      {"st.shared.u32 [s], 7; atom.shared.inc.u32 t, [s], 7; ld.shared.u32 r, [s]", 0},
      {"st.shared.u32 [s], 0; red.shared.dec.u32 [s], 7; ld.shared.u32 r, [s]", 7},
      {"st.shared.u32 [s], 1; red.shared.min.s32 [s], -1; ld.shared.u32 r, [s]", 0xffffffff},
      {"st.shared.u64 [s], 4; atom.shared.cas.b64 e, [s], 4, 9; atom.shared.cas.b64 d, [s], 4, 1",
       9},
      {"mov.b32 t, 0x40003c00; st.shared.u32 [s], t; red.shared.add.noftz.f16x2 [s], t;"
       "ld.shared.u32 r, [s]",
       0x44004000},
  });
}

TEST(SimInstructions, WhatIsNotUnderstoodIsRefusedByLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"frobnicate.b32 r, r", "unknown instruction"},
      {"add.fast.s32 r, r, r", "unknown modifier .fast"},
      {"add.s32 r, r", "too few operands"},
      {"add.s32 r, r, r, r", "too many operands"},
      {"add.s32 r, r, missing", "'missing' is not declared"},
      {"add.s64 d, r, r", "does not have the instruction's type"},
      {"bra nowhere", "not a label"},
      {"cp.async.wait_all", "needs sm_80"},
      {"ld.param.u64 d, [out+8]", "inside the parameters"},
      {"add.s32 r, r, 0x", "bad number"},
  };
  const Client client;
  for (const auto& [code, message] : cases) {
    CuHandle module = nullptr;
    EXPECT_EQ(cuModuleLoadData(&module, kernel_of(code, 75).c_str()), InvalidPtx) << code;
    EXPECT_THAT(kernsmithSimLastError(),
                testing::AllOf(testing::HasSubstr("PTX line 7"), testing::HasSubstr(message)));
  }
}

TEST(SimInstructions, DamagedPtxIsRefusedOrRunsWithoutHarm) {
  const std::string ptx = compile_to_ptx(R"(
      __noinline__ __device__ float twice(float x) { return 2 * x; }
      KERNEL(float* x) {
        __shared__ float s[32];
        s[threadIdx.x] = twice(x[threadIdx.x]);
        __syncthreads();
        for (int i = 0; i < x[0]; ++i) atomicAdd(x, __shfl_xor_sync(~0u, s[i], 1));
      })");
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string damaged = ptx;
    damaged.replace(random() % ptx.size(), random() % 4,
                    ptx.substr(random() % ptx.size(), random() % 4));
    Client client;
    check(kernsmithSimSetOption("max_instructions", 10000));
    CuHandle module = nullptr;
    CuHandle kernel = nullptr;
    const int status = cuModuleLoadData(&module, damaged.c_str());
    ASSERT_THAT(status, testing::AnyOf(Success, InvalidPtx)) << damaged;
    refused += status == InvalidPtx ? 1 : 0;
    if (status != Success || cuModuleGetFunction(&kernel, module, "k") != Success) continue;
    client.launch(kernel, {}, client.upload(std::vector<float>(32, 3)));
    ASSERT_LE(cuCtxSynchronize(), LaunchFailed) << damaged;
  }
  EXPECT_GT(refused, 300);
}

}  // namespace
}  // namespace ks::sim
