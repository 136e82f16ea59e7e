// SPDX-License-Identifier: MIT
// What runtime.h allows threads to do. The stage "threads" runs this under TSan.
#include <numeric>
#include <thread>

#include "tests/runtime/fixture.hpp"

namespace ane::test {
namespace {

constexpr unsigned kThreads = 8;

void in_threads(const std::function<void(unsigned)>& work) {
  std::vector<std::jthread> threads(kThreads);
  for (unsigned i = 0; i < kThreads; ++i) threads[i] = std::jthread(work, i);
}

TEST_F(Runtime, ThreadsShareDeviceProgramAndBuffer) {
  const Buffer ones(device, 768, ANE_BUFFER_SHAREABLE);
  ones.write(b, ramp(1, 0));
  const Fd exported(ones.export_fd());
  Request root = adder();
  root.submit();
  const auto work = [&](float first) {
    for (int i = 0; i < 25; ++i) {
      Request request(add);
      request.write(a, ramp(first + i));
      request.bind(b, Buffer::import_fd(device, exported.get()));
      request.add_dependency(root);
      request.submit(i % 2 == 0 ? Priority::kLow : Priority::kNormal);
      EXPECT_EQ(request.read(sum), ramp(first + i + 1));
    }
  };
  std::vector<std::jthread> threads(4);
  for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(work, 100.0F * i);
  for (int i = 0; i < 25; ++i) root.run();
}

TEST_F(Runtime, ThreadsWorkInTheirOwnPartsOfOneBuffer) {
  constexpr std::uint64_t kPart = 1024;
  const Buffer shared(device, kThreads * kPart);
  in_threads([&](unsigned thread) {
    Request request = adder(100.0F * thread);
    request.bind(sum, shared, thread * kPart);
    for (int i = 0; i < 5; ++i) {
      request.run();
      EXPECT_EQ(request.read(sum), ramp(100.0F * thread + 1));
    }
  });
}

TEST_F(Runtime, ThreadsLoadAndFreeWhileJobsRun) {
  in_threads([&](unsigned thread) {
    for (int i = 0; i < 3; ++i) {
      const Device own;
      const Program loaded = load(thread % 2 == 0 ? own : device, add_program());
      Request abandoned(loaded.procedure());
      for (const char* name : {"a", "b"}) abandoned.write(loaded.procedure().input(name), ramp(0));
      abandoned.submit();
      const Fd fence(abandoned.export_fence());
      Request request = adder(i);
      request.add_fence(fence.get());
      request.submit();
      abandoned = Request(add);
      EXPECT_EQ(request.read(sum), ramp(i + 1));
    }
  });
}

TEST_F(Runtime, EachThreadKeepsItsOwnErrorMessage) {
  in_threads([&](unsigned thread) {
    const std::string name = "missing-" + std::to_string(thread);
    for (int i = 0; i < 20; ++i) {
      EXPECT_TRUE(fails(ANE_ERROR_NOT_FOUND, name, [&] { const Program none(device, name); }));
    }
  });
}

TEST_F(Runtime, TheEmulatorsOwnThreadsShareALargeTask) {
  if (!on_emulator()) GTEST_SKIP() << "needs the emulator";
  const isa::Shape shape{1, 64, 64, 64};
  const Program large = load(device, add_program(isa::Generation::kH13, shape));
  const Procedure procedure = large.procedure();
  Request request(procedure);
  request.write(procedure.input("a"), Values(shape.elements(), 1));
  request.write(procedure.input("b"), Values(shape.elements(), 2));
  request.run();
  EXPECT_EQ(request.read(procedure.output("sum")), Values(shape.elements(), 3));
}

}  // namespace
}  // namespace ane::test
