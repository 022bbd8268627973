// The rules of the Driver API: contexts, limits, streams and capture.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "client/client.h"

namespace ks::sim {
namespace {

using testing::HasSubstr;

constexpr int kMaxDynamicSharedBytes = 8;
constexpr unsigned kBlocking = 0, kNonBlocking = 1;
constexpr int kGlobalMode = 0, kThreadLocalMode = 1;

// *x += 1
constexpr const char* kIncrement = R"(.version 8.0
  .target sm_75
  .address_size 64
  .entry k(.param .u64 x) { .reg .b64 at; ld.param.u64 at, [x]; red.add.u32 [at], 1; })";

CuHandle new_stream(unsigned flags = kNonBlocking) {
  CuHandle stream = nullptr;
  check(cuStreamCreate(&stream, flags));
  return stream;
}

CuHandle recorded_event(CuHandle stream) {
  CuHandle event = nullptr;
  check(cuEventCreate(&event, 0));
  check(cuEventRecord(event, stream));
  return event;
}

template <typename Body>
int on_another_thread(Body body) {
  int status = 0;
  std::thread([&] { status = body(); }).join();
  return status;
}

class SimDriver : public testing::Test {
 protected:
  int increment(CuHandle stream) { return client.launch(kernel, {1, 1, 0, stream}, counter); }
  int value() { return client.download<int>(counter, 1)[0]; }

  Client client;
  CuHandle kernel = client.load(kIncrement);
  CuPointer counter = client.upload<int>({0});
  CuPointer address = 0;
  CuHandle graph = nullptr;
};

TEST_F(SimDriver, EachDeviceHasItsArchitecturesLimits) {
  const std::pair<int, int> shared_kib[] = {{80, 163}, {75, 64},   {86, 99}, {89, 99},
                                            {90, 227}, {100, 227}, {120, 99}};
  int device = 0;
  for (const auto& [sm, kib] : shared_kib) {
    char name[64];
    check(cuDeviceGetName(name, sizeof name, device++));
    EXPECT_EQ(name, "Kernsmith simulator sm_" + std::to_string(sm));
    Client other(sm);
    CuHandle k = other.load(kIncrement);
    const CuPointer x = other.allocate(4);
    const unsigned most = kib * 1024;
    EXPECT_EQ(other.launch(k, {1, 1, 48 * 1024 + 1}, x), InvalidValue);
    EXPECT_EQ(cuFuncSetAttribute(k, kMaxDynamicSharedBytes, most + 1), InvalidValue);
    EXPECT_EQ(cuFuncSetAttribute(k, kMaxDynamicSharedBytes, most), Success);
    EXPECT_EQ(other.launch(k, {1, 1, most}, x), Success);
    int blocks = 0;
    check(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, k, 32, most));
    EXPECT_EQ(blocks, 1);
  }
}

TEST_F(SimDriver, BadLaunchesAreRejectedAndHarmless) {
  void* arguments[] = {&counter};
  const std::array<unsigned, 6> shapes[] = {{0, 1, 1, 1, 1, 1},     {1U << 31, 1, 1, 1, 1, 1},
                                            {1, 65536, 1, 1, 1, 1}, {1, 1, 1, 1025, 1, 1},
                                            {1, 1, 1, 1, 1, 65},    {1, 1, 1, 33, 32, 1}};
  for (const auto& s : shapes) {
    EXPECT_EQ(
        cuLaunchKernel(kernel, s[0], s[1], s[2], s[3], s[4], s[5], 0, nullptr, arguments, nullptr),
        InvalidValue);
  }
  EXPECT_EQ(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), InvalidValue);
  EXPECT_EQ(
      client.launch(client.compile("extern \"C\" __global__ __launch_bounds__(64) void k() {}"),
                    {1, 65}),
      InvalidValue);
  check(cuLaunchKernel(kernel, 2, 3, 4, 5, 6, 7, 0, nullptr, arguments, nullptr));
  EXPECT_EQ(value(), 2 * 3 * 4 * 5 * 6 * 7);
}

TEST_F(SimDriver, OnlyPtxForThisDeviceLoads) {
  CuHandle module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, "\177ELF\2\1\1"), NoBinaryForGpu);
  char log[200];
  int options[] = {5, 6};  // the error log and its size
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  EXPECT_EQ(cuModuleLoadDataEx(&module, ".version 8.0 .target sm_90", 2, options, values),
            InvalidPtx);
  EXPECT_STREQ(log, "PTX for sm_90 cannot run on sm_80");
}

TEST_F(SimDriver, EntryPointsAreFoundByVersion) {
  const auto find = [](const char* name, int version) {
    void* function = &version;  // anything but null
    check(cuGetProcAddress_v2(name, &function, version, 0, nullptr));
    return function;
  };
  EXPECT_EQ(find("cuMemAlloc", 12000), reinterpret_cast<void*>(cuMemAlloc_v2));
  EXPECT_EQ(find("cuCtxSynchronize", 12000), reinterpret_cast<void*>(cuCtxSynchronize));
  EXPECT_EQ(find("cuCtxSynchronize", 13000), reinterpret_cast<void*>(cuCtxSynchronize_v2));
  EXPECT_EQ(find("cuNoSuchThing", 12000), nullptr);
  EXPECT_THROW(find("cuInit", 99000), std::runtime_error);
}

TEST_F(SimDriver, ContextsBelongToThreadsAndOwnTheirObjects) {
  EXPECT_EQ(on_another_thread([&] { return increment(nullptr); }), InvalidContext);
  Client other(90);
  EXPECT_EQ(increment(nullptr), InvalidHandle);
  check(other.launch(other.load(kIncrement), {}, counter));
  EXPECT_EQ(cuCtxSynchronize(), IllegalAddress);
  EXPECT_THAT(kernsmithSimLastError(), HasSubstr("another device"));
}

TEST_F(SimDriver, AForkedChildCannotUseTheDriver) {
  const pid_t child = fork();
  if (child == 0) _exit(cuInit(0));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), NotInitialized);
}

TEST_F(SimDriver, AFaultSticksUntilTheContextIsReset) {
  EXPECT_EQ(client.launch(kernel, {}, counter + 4), Success);
  EXPECT_EQ(cuCtxSynchronize(), IllegalAddress);
  EXPECT_EQ(cuMemAlloc_v2(&address, 4), IllegalAddress);
  std::thread([&] {
    cuCtxPushCurrent_v2(client.context());
    EXPECT_THAT(kernsmithSimLastError(), HasSubstr("out of bounds"));
  }).join();
  check(cuDevicePrimaryCtxReset_v2(0));
  EXPECT_EQ(cuMemAlloc_v2(&address, 4), Success);
  EXPECT_EQ(increment(nullptr), InvalidHandle);
}

TEST_F(SimDriver, BadMemoryCallsAreRejected) {
  int host[2] = {};
  EXPECT_EQ(cuMemcpyHtoD_v2(counter, host, 8), InvalidValue);
  EXPECT_EQ(cuMemcpyHtoD_v2(reinterpret_cast<CuPointer>(host), host, 4), InvalidValue);
  EXPECT_EQ(cuMemAlloc_v2(&address, 0), InvalidValue);
  EXPECT_EQ(cuMemAlloc_v2(&address, size_t{1} << 40), OutOfMemory);
  EXPECT_EQ(cuMemFree_v2(counter + 1), InvalidValue);
  EXPECT_EQ(cuMemFree_v2(counter), Success);
  EXPECT_EQ(cuMemFree_v2(counter), InvalidValue);
}

TEST_F(SimDriver, WorkIsDeferredUntilItIsAwaited) {
  void* pinned = nullptr;
  check(cuMemHostAlloc(&pinned, 4, 0));
  CuHandle stream = new_stream();
  check(increment(stream));
  check(cuMemcpyDtoHAsync_v2(pinned, counter, 4, stream));
  EXPECT_EQ(value(), 0);  // the legacy stream does not wait for a non-blocking one
  EXPECT_EQ(*static_cast<int*>(pinned), -1);
  EXPECT_EQ(cuStreamQuery(stream), NotReady);
  EXPECT_EQ(cuStreamQuery(stream), Success);
  EXPECT_EQ(*static_cast<int*>(pinned), 1);

  check(increment(new_stream(kBlocking)));
  EXPECT_EQ(value(), 2);
}

TEST_F(SimDriver, PageableSourcesAreReadAtOnce) {
  int source = 5;
  check(cuMemcpyHtoDAsync_v2(counter, &source, 4, nullptr));
  source = 6;
  EXPECT_EQ(value(), 5);
}

TEST_F(SimDriver, OnlyAnEventOrdersTwoStreams) {
  for (const bool waits : {false, true}) {
    CuHandle consumer = new_stream();
    CuHandle producer = new_stream();
    check(cuMemsetD32Async(counter, 10, 1, producer));
    if (waits) check(cuStreamWaitEvent(consumer, recorded_event(producer), 0));
    check(increment(consumer));
    check(cuStreamDestroy_v2(producer));
    check(cuCtxSynchronize());
    EXPECT_EQ(value(), waits ? 11 : 10);
  }
}

TEST_F(SimDriver, StreamOrderedMemoryLivesOnlyInItsOrder) {
  CuHandle stream = new_stream();
  check(cuMemAllocAsync(&address, 4, stream));
  check(client.launch(kernel, {1, 1, 0, stream}, address));
  check(cuMemFreeAsync(address, stream));
  EXPECT_EQ(cuStreamSynchronize(stream), Success);
  check(cuMemAllocAsync(&address, 4, stream));
  check(client.launch(kernel, {}, address));
  EXPECT_EQ(cuStreamSynchronize(nullptr), IllegalAddress);
  EXPECT_THAT(kernsmithSimLastError(), HasSubstr("stream-ordered"));
}

TEST_F(SimDriver, UnloadingUnderAQueuedLaunchIsAFault) {
  check(increment(nullptr));
  check(cuModuleUnload(client.last_module()));
  EXPECT_EQ(cuCtxSynchronize(), LaunchFailed);
}

TEST_F(SimDriver, EventsEstimateACopyAtTheCardsBandwidth) {
  constexpr unsigned kBytes = 32 << 20;
  CuHandle copy = client.compile(
      "KERNEL(int4* x, int4* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = x[i]; }");
  const CuPointer x = client.allocate(kBytes);
  const CuPointer y = client.allocate(kBytes);
  CuHandle start = recorded_event(nullptr);
  check(client.launch(copy, {kBytes / 16 / 256, 256}, x, y));
  CuHandle end = recorded_event(nullptr);
  float milliseconds = 0;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, end), NotReady);
  check(cuEventSynchronize(end));
  check(cuEventElapsedTime(&milliseconds, start, end));
  const double at_peak = 2.0 * kBytes / 1555e9 * 1e3;  // an A100's 1,555 GB/s
  EXPECT_THAT(milliseconds / at_peak, testing::AllOf(testing::Gt(1.0), testing::Lt(1.4)));
}

TEST_F(SimDriver, AGraphReplaysWhatWasCaptured) {
  CuHandle stream = new_stream();
  CuHandle side = new_stream();
  check(cuStreamBeginCapture_v2(stream, kGlobalMode));
  check(cuMemAllocAsync(&address, 4, stream));
  check(cuStreamWaitEvent(side, recorded_event(stream), 0));
  check(client.launch(kernel, {1, 1, 0, side}, address));
  check(increment(side));
  check(cuStreamWaitEvent(stream, recorded_event(side), 0));
  check(cuMemFreeAsync(address, stream));
  check(cuStreamEndCapture(stream, &graph));
  check(cuCtxSynchronize());
  EXPECT_EQ(value(), 0);

  CuHandle executable = nullptr;
  check(cuGraphInstantiateWithFlags(&executable, graph, 0));
  for (int i = 0; i < 3; ++i) check(cuGraphLaunch(executable, nullptr));
  EXPECT_EQ(value(), 3);
}

TEST_F(SimDriver, ABuiltGraphKeepsOnlyItsDependenciesAndUpdatesOnlyLaterLaunches) {
  int digit = 0;
  void* arguments[] = {&counter, &digit};
  CuKernelNode append{.function = client.compile("KERNEL(int* x, int d) { *x = *x * 10 + d; }"),
                      .arguments = arguments};
  CuHandle executable = nullptr;
  CuHandle nodes[4] = {};
  check(cuGraphCreate(&graph, 0));
  for (digit = 1; digit <= 3; ++digit)
    check(cuGraphAddKernelNode_v2(&nodes[digit - 1], graph, nodes, digit == 3 ? 2 : 0, &append));
  check(cuGraphInstantiateWithFlags(&executable, graph, 0));
  check(cuGraphLaunch(executable, new_stream(kNonBlocking)));
  check(cuGraphExecKernelNodeSetParams_v2(executable, nodes[0], &append));
  check(cuGraphLaunch(executable, nullptr));
  EXPECT_EQ(value(), 213'243);

  check(cuGraphAddKernelNode_v2(&nodes[3], graph, nullptr, 0, &append));
  EXPECT_EQ(cuGraphExecKernelNodeSetParams_v2(executable, nodes[3], &append), InvalidValue);
  append.block[0] = 2048;
  EXPECT_EQ(cuGraphExecKernelNodeSetParams_v2(executable, nodes[0], &append), InvalidValue);
  append.block[0] = 1;
  check(cuGraphDestroy(graph));
  EXPECT_EQ(cuGraphExecKernelNodeSetParams_v2(executable, nodes[0], &append), InvalidValue);
}

TEST_F(SimDriver, WhatCannotBeCapturedInvalidatesTheCapture) {
  CuHandle stream = new_stream(kBlocking);
  CuHandle earlier = recorded_event(new_stream());
  const std::pair<std::function<int()>, CuResult> cases[] = {
      {[&] { return cuStreamSynchronize(stream); }, CaptureUnsupported},
      {[&] { return cuCtxSynchronize(); }, CaptureUnsupported},
      {[&] { return cuMemAlloc_v2(&address, 4); }, CaptureUnsupported},
      {[&] { return cuMemFree_v2(counter); }, CaptureUnsupported},
      {[&] { return cuModuleUnload(client.last_module()); }, CaptureUnsupported},
      {[&] { return increment(nullptr); }, CaptureImplicit},
      {[&] { return cuStreamWaitEvent(stream, earlier, 0); }, CaptureIsolation},
  };
  for (const auto& [action, status] : cases) {
    check(cuStreamBeginCapture_v2(stream, kGlobalMode));
    EXPECT_EQ(action(), status);
    int state = 0;
    check(cuStreamIsCapturing(stream, &state));
    EXPECT_EQ(state, 2);
    EXPECT_EQ(increment(stream), CaptureInvalidated);
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CaptureInvalidated);
  }
}

TEST_F(SimDriver, OnlyAGlobalCaptureRestrictsOtherThreads) {
  CuHandle stream = new_stream();
  for (const int mode : {kGlobalMode, kThreadLocalMode}) {
    check(cuStreamBeginCapture_v2(stream, mode));
    const int status = on_another_thread([&] {
      cuCtxPushCurrent_v2(client.context());
      return cuMemAlloc_v2(&address, 4);
    });
    EXPECT_EQ(status, mode == kGlobalMode ? CaptureUnsupported : Success);
    EXPECT_EQ(on_another_thread([&] { return cuStreamEndCapture(stream, &graph); }),
              CaptureWrongThread);
    EXPECT_EQ(cuStreamEndCapture(stream, &graph),
              mode == kGlobalMode ? CaptureInvalidated : Success);
  }
}

TEST_F(SimDriver, OnlyACapturingStreamMayAllocateDuringACapture) {
  CuHandle stream = new_stream();
  CuHandle other = new_stream();
  check(cuStreamBeginCapture_v2(stream, kGlobalMode));
  EXPECT_EQ(cuMemAllocAsync(&address, 4, stream), Success);
  EXPECT_EQ(cuMemAllocAsync(&address, 4, other), CaptureUnsupported);
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CaptureInvalidated);
}

TEST_F(SimDriver, AForkedStreamMustRejoinTheCapture) {
  CuHandle stream = new_stream();
  CuHandle side = new_stream();
  check(cuStreamBeginCapture_v2(stream, kGlobalMode));
  check(cuStreamWaitEvent(side, recorded_event(stream), 0));
  check(increment(side));
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CaptureUnjoined);
}

}  // namespace
}  // namespace ks::sim
