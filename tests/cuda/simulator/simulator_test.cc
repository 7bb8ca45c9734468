// The simulator computes what PTX's documentation says, and refuses what a GPU would not run.

#include "tests/cuda/simulator/simulator.h"

#include <cstring>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace ferry::cuda::sim {
namespace {

using testing::HasSubstr;

struct Outcome {
  std::string error;
  std::vector<uint32_t> values;
};

// `body` finds its thread's number in `t`, and leaves its result in `r`. `out` is where that goes.
Outcome RunKernel(const std::string& body, uint32_t threads = 1, uint32_t blocks_in_y = 1,
                  bool is_cooperative = false) {
  const Module module(R"(.version 8.0
      .target sm_80
      .address_size 64
      .shared .align 4 .b8 tile[256];
      .func (.param .b32 square) squared(.param .b32 x) {
        .reg .b32 r; ld.param.b32 r, [x]; mul.lo.s32 r, r, r; st.param.b32 [square], r; ret;
      }
      .visible .entry test(.param .u64 .ptr .global .align 1 results) {
        .reg .pred p; .reg .b16 h<2>; .reg .b32 t, r, s; .reg .b64 out, d;
        mov.u32 t, %tid.x; ld.param.u64 out, [results]; mad.wide.u32 out, t, 4, out;
        mov.u32 s, tile; mad.lo.u32 s, t, 4, s;
        )" + body + "\nst.global.b32 [out], r; ret; }");
  if (!module.error().empty()) return {module.error()};
  const Address results = Allocate(threads * sizeof(uint32_t));
  Launch launch{module.kernels().data(), {1, blocks_in_y, 1}, {threads, 1, 1}, 0, std::vector<char>(sizeof(results))};
  launch.is_cooperative = is_cooperative;
  std::memcpy(launch.parameters.data(), &results, sizeof(results));
  Outcome outcome{launch.Check(), std::vector<uint32_t>(threads)};
  if (outcome.error.empty()) outcome.error = launch.Run().message;
  std::memcpy(outcome.values.data(), Translate(results, 0), threads * sizeof(uint32_t));
  Free(results);
  return outcome;
}

TEST(Simulator, InstructionsFollowTheirDocumentation) {
  const std::pair<const char*, uint32_t> kCases[] = {
      {"mul.hi.s32 r, -2, 3;", 0xffffffff},
      {"mul.hi.u32 r, -2, 3;", 2},
      {"mul.wide.s16 r, 0xffff, 2;", -2},
      {"shr.s32 r, 0x80000000, 99;", 0xffffffff},
      {"shl.b32 r, 1, 32;", 0},
      {"div.s32 r, -7, 2;", -3},
      {"min.relu.s32 r, -7, 2;", 0},
      {"max.relu.s32 r, -7, 2;", 2},
      {"bfe.s32 r, 0x0f00, 8, 4;", 0xffffffff},
      {"bfi.b32 r, 5, 0xffff, 4, 4;", 0xff5f},
      {"prmt.b32 r, 0x03028100, 0x07060504, 0x9740;", 0xff070400},
      {"shf.l.wrap.b32 r, 0x80000000, 1, 33;", 3},
      {"bmsk.clamp.b32 r, 4, 99;", 0xfffffff0},
      {"add.cc.u32 r, -1, 1; addc.u32 r, 5, 0;", 6},
      {"sub.cc.u32 r, 0, 1; subc.u32 r, 5, 0;", 4},
      {"cvt.s32.s8 r, 0x180;", -128},
      {"mov.b64 d, {7, 9}; mov.b64 {_, r}, d;", 9},
      {"fma.rn.f32 r, 0f3f800001, 0f3f7ffffe, 0fbf800000;", 0xa8800000},
      {"add.rm.f32 r, 0f3f800000, 0f80000001;", 0x3f7fffff},
      {"mul.rn.f32 r, 0f00000002, 0f3f000000;", 1},
      {"mul.ftz.f32 r, 0f00000002, 0f3f000000;", 0},
      {"min.f32 r, 0f00000000, 0f80000000;", 0x80000000},
      {"max.f32 r, 0f7fc00000, 0f3f800000;", 0x3f800000},
      {"max.NaN.f32 r, 0f7fc00000, 0f3f800000;", 0x7fffffff},
      {"setp.ltu.f32 p, 0f7fc00000, 0f00000000; selp.b32 r, 1, 2, p;", 1},
      {"cvt.rzi.s32.f32 r, 0f7f800000;", 0x7fffffff},
      {"cvt.rni.u32.f32 r, 0f40200000;", 2},
      {"cvt.rn.f32.u64 r, 0x8000008000000001;", 0x5f000001},
      {"cvt.rn.f16.f32 h0, 0f477ff000; cvt.rz.f16.f32 h1, 0f477ff000; mov.b32 r, {h0, h1};", 0x7bff7c00},
      {"cvt.rn.bf16x2.f32 r, 0f3f818000, 0f3f808000;", 0x3f823f80},
      {"add.rn.f16x2 r, 0x3c000001, 0x3c000001;", 0x40000002},
      {"st.global.b32 [out], 1; red.global.add.f32 [out], 0f00000001; ld.global.b32 r, [out];", 0},
      {"ld.global.b32 r, [out];", 0xffffffff},
      {"{ .param .b32 a; .param .b32 b; st.param.b32 [a], 7; call.uni (b), squared, (a); ld.param.b32 r, [b]; }", 49},
  };
  for (const auto& [body, value] : kCases) {
    const Outcome outcome = RunKernel(body);
    EXPECT_EQ(outcome.error, "") << body;
    EXPECT_THAT(outcome.values, testing::ElementsAre(value)) << body;
  }
}

TEST(Simulator, ThreadsCooperate) {
  const std::pair<const char*, uint32_t (*)(uint32_t)> kCases[] = {
      {"shfl.sync.bfly.b32 r, t, 5, 31, -1;", [](uint32_t t) { return t ^ 5; }},
      {"shfl.sync.up.b32 r, t, 2, 0x1800, -1;", [](uint32_t t) { return t % 8 < 2 ? t : t - 2; }},
      {"shfl.sync.down.b32 r|p, t, 3, 31, -1; selp.b32 r, r, 0, p;",
       [](uint32_t t) { return t % 32 < 29 ? t + 3 : 0; }},
      {"setp.lt.u32 p, t, 34; vote.sync.ballot.b32 r, p, -1;", [](uint32_t t) { return t < 32 ? ~0U : 3; }},
      {"redux.sync.max.u32 r, t, -1;", [](uint32_t t) { return t | 31; }},
      {"setp.lt.u32 p, t, 40; bar.red.popc.u32 r, 0, p;", [](uint32_t) { return 40U; }},
      {"st.shared.b32 [s], t; bar.sync 0; xor.b32 s, s, 252; ld.shared.b32 r, [s];", [](uint32_t t) { return 63 - t; }},
      {"st.shared.b32 [s], t; bar.warp.sync -1; xor.b32 s, s, 4; ld.shared.b32 r, [s];",
       [](uint32_t t) { return t ^ 1; }},
      {"st.shared.b32 [tile], 0; bar.sync 0; red.shared.add.u32 [tile], t; bar.sync 0; ld.shared.b32 r, [tile];",
       [](uint32_t) { return 63U * 32; }},
      // Lanes that take a detour past the end of the code are waited for.
      {"mov.b32 r, t; setp.lt.u32 p, t, 7; @p bra away; back: shfl.sync.idx.b32 r, r, 3, 31, -1; bra done; away: "
       "add.s32 r, r, 100; bra back; done:",
       [](uint32_t t) { return t < 32 ? 103U : 35U; }},
  };
  for (const auto& [body, expected] : kCases) {
    const Outcome outcome = RunKernel(body, 64);
    ASSERT_EQ(outcome.error, "") << body;
    for (uint32_t t = 0; t < 64; ++t) EXPECT_EQ(outcome.values[t], expected(t)) << body << " in thread " << t;
  }
}

TEST(Simulator, RefusesWhatIsWrongOnAGpu) {
  const std::pair<const char*, const char*> kCases[] = {
      {"ld.global.b32 r, [out+4]; exit;", "thread 63 accesses 4 bytes of global memory at offset 256"},
      {"ld.global.b32 r, [out+-4];", "out of bounds"},
      {"ld.global.v2.b32 {r, s}, [out];", "misaligned"},
      {"st.shared.b32 [s+4], t;", "shared memory at offset 256"},
      {"cvt.u64.u32 d, s; ld.b32 r, [d];", "out of bounds"},
      {"st.shared.b32 [s], t; xor.b32 s, s, 4; ld.shared.b32 r, [s];", "thread 0 races with a write by thread 1 "},
      {"ld.shared.b32 r, [tile]; setp.eq.u32 p, t, 63; @p st.shared.b32 [tile], t;", "races with a read"},
      {"setp.lt.u32 p, t, 5; @p bra skip; bar.sync 0; skip: bar.sync 0;", "taken another path"},
      {"setp.lt.u32 p, t, 32; @p bra skip; bar.sync 0; skip: bar.sync 0;", "another barrier"},
      {"shfl.sync.idx.b32 r, t, 0, 31, 0xffff;", "thread 16 is not in its own member mask"},
      {"st.global.b32 [out], t; xor.b64 d, out, 128; ld.global.b32 r, [d];", "in global memory"},
      {"ld.global.nc.b32 r, [out];", "a read through the read-only cache"},
      {"\n// bytes of test: 252\n", "thread 63 accesses 4 bytes of global memory at offset 252"},
      {"trap;", "traps"},
      {"mma.sync r, t;", "line 12: mma.sync: unknown instruction"},
      {"add.strange.s32 r, t, t;", "unknown modifier .strange"},
      {"mov.b32 r, h2;", "unknown operand 'h2'"},
      {"bra nowhere;", "no label nowhere"},
  };
  for (const auto& [body, message] : kCases) EXPECT_THAT(RunKernel(body, 64).error, HasSubstr(message)) << body;
  EXPECT_THAT(RunKernel("", 1025).error, HasSubstr("block is empty or too large"));
  EXPECT_THAT(RunKernel("", 1, 65536).error, HasSubstr("grid is empty or too large"));
}

TEST(Simulator, BlocksAreOrderedOnlyByFencesAroundAnAtomicAccess) {
  // The second block writes its thread 1's element and then sets a flag, for which the first waits before it reads.
  const auto run = [](const std::string& release, const std::string& acquire, const std::string& flag = "0") {
    return RunKernel(R"(setp.ne.u32 p, t, 0; @p exit; mov.u32 s, %ctaid.y; setp.eq.u32 p, s, 0; @p bra wait;
        st.global.b32 [out+4], 7; )" +
                         release + " st.volatile.global.b32 [out+8], " + flag + R"(; exit;
        wait: ld.volatile.global.b32 s, [out+8]; setp.ne.u32 p, s, 0; @p bra wait; )" +
                         acquire + " ld.global.b32 r, [out+4];",
                     3, 2, /*is_cooperative=*/true);
  };
  const Outcome ordered = run("fence.acq_rel.gpu;", "membar.gl;");
  EXPECT_EQ(ordered.error, "");
  EXPECT_EQ(ordered.values[0], 7);
  EXPECT_THAT(run("", "membar.gl;").error, HasSubstr("races with a write by thread 0 of block 1"));
  EXPECT_THAT(run("membar.gl;", "membar.cta;").error, HasSubstr("races with a write by thread 0 of block 1"));
  EXPECT_THAT(run("", "", "1").error, HasSubstr("wait for ever"));
  EXPECT_THAT(RunKernel("mov.u32 r, %ctaid.y;", 1, 2).error, HasSubstr("races with a write by thread 0 of block 0"));
  EXPECT_THAT(RunKernel("", 1, kResidentBlocks + 1, /*is_cooperative=*/true).error,
              HasSubstr("cannot all be resident"));
}

}  // namespace
}  // namespace ferry::cuda::sim
