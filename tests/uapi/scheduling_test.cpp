// SPDX-License-Identifier: MIT
#include "tests/uapi/support/driver.hpp"

namespace ane::uapi {
namespace {

using Scheduling = SessionTest;

// A client whose jobs are all behind one gate.
struct Backlog : Session {
  Backlog(const Gate& gate, std::size_t count, std::uint32_t priority) : count(count) {
    std::vector<Job> jobs(count, job());
    jobs[0].after(gate.in(client));
    first = client.submit(jobs, priority);
  }
  std::uint64_t start_of(std::size_t index) const { return client.wait(first + index).start_ns; }
  std::uint64_t middle_start() const { return start_of(count / 2); }

  std::size_t count;
  std::uint64_t first;
};

// Keeps the engine busy until every queue behind the gate has been woken.
void open_while_busy(const Gate& gate, const Session& session) {
  if (model::present()) {
    model::inject("late-event 200000");
    session.client.submit({session.victim()});
    EXPECT_TRUE(eventually([] { return model::status("injections_pending") == 0; }));
  }
  gate.open();
}

TEST_F(Scheduling, HighPriorityNeedsPrivilege) {
  as_user([&] {
    EXPECT_EQ(client.try_submit({job()}, DRM_ANE_PRIORITY_HIGH), EACCES);
    EXPECT_EQ(client.status(client.submit({job()}, DRM_ANE_PRIORITY_LOW)), 0);
  });
}

TEST_F(Scheduling, HigherPrioritiesGoFirst) {
  const Gate gate;
  const Backlog low(gate, 16, DRM_ANE_PRIORITY_LOW);
  const Backlog normal(gate, 16, DRM_ANE_PRIORITY_NORMAL);
  const Backlog high(gate, 16, DRM_ANE_PRIORITY_HIGH);
  open_while_busy(gate, *this);
  EXPECT_LT(high.middle_start(), normal.middle_start());
  EXPECT_LT(normal.middle_start(), low.middle_start());
}

TEST_F(Scheduling, ALongQueueDoesNotStarveAShortOne) {
  const Gate gate;
  const Backlog greedy(gate, 48, DRM_ANE_PRIORITY_NORMAL);
  const Backlog modest(gate, 4, DRM_ANE_PRIORITY_NORMAL);
  open_while_busy(gate, *this);
  EXPECT_LT(modest.start_of(3), greedy.middle_start());
}

TEST_F(Scheduling, AQueueThatHadTheEngineToItselfMakesRoom) {
  const Session newcomer;
  const auto duration = model::job_duration_ms(100);
  const std::uint64_t first = client.submit(std::vector(30, job()));
  ASSERT_TRUE(model::wait_until_busy());
  const drm_ane_job_result late = newcomer.client.wait(newcomer.client.submit({newcomer.job()}));
  model::command("duration 40");
  unsigned overtook = 0;
  for (std::uint64_t id = first; id < first + 30; ++id) {
    const std::uint64_t start = client.wait(id).start_ns;
    overtook += start > late.submit_ns && start < late.start_ns ? 1 : 0;
  }
  EXPECT_LE(overtook, 2U);
}

// Or the fence that a buffer keeps would say that the running job has left it.
TEST_F(Scheduling, ACancelledJobEndsAfterTheOneThatRuns) {
  const auto duration = model::job_duration_ms(500);
  const std::uint32_t first = client.syncobj(), last = client.syncobj();
  client.submit({job().signals(first), job(), job(), job(), job().signals(last)});
  const Fd running = client.sync_file(first), cancelled = client.sync_file(last);
  ASSERT_TRUE(model::wait_until_busy());
  // Each mapping holds the file open.
  input = output = {};
  client.close();
  ASSERT_TRUE(cancelled.readable(30'000));
  EXPECT_EQ(fence_status(running), 1);
  EXPECT_EQ(fence_status(cancelled), -ECANCELED);
}

TEST_F(Scheduling, OnePriorityRunsInOrder) {
  const Gate gate;
  const std::uint64_t first = client.submit({job().after(gate.in(client))});
  const std::uint64_t second = client.submit({{program, input, client.buffer()}});
  EXPECT_TRUE(client.is_held(second));
  gate.open();
  EXPECT_GE(client.wait(second).start_ns, client.wait(first).end_ns);
}

TEST_F(Scheduling, AWaitingJobHoldsUpNoOtherClientAndDoesNotTimeOut) {
  const Gate gate;
  const auto timeout = short_timeout();
  const std::uint64_t id = client.submit({job().after(gate.in(client))}, DRM_ANE_PRIORITY_HIGH);
  EXPECT_TRUE(Client().computes());
  sleep_ms(250);
  gate.open();
  EXPECT_EQ(client.status(id), 0);
}

TEST_F(Scheduling, QueuedJobsAreBoundedForEachClient) {
  const drm_ane_device_info info = client.info();
  const Gate gate;
  std::uint64_t last = client.submit({job().after(gate.in(client))});
  while (last < info.max_queued_jobs - 1) {
    const auto count =
        std::min<std::uint64_t>(info.max_submit_jobs, info.max_queued_jobs - 1 - last);
    last = client.submit(std::vector(count, job())) + count - 1;
  }
  EXPECT_EQ(client.try_submit({job(), job()}), EBUSY);
  last = client.submit({job()});
  EXPECT_EQ(client.try_submit({job()}), EBUSY);
  EXPECT_EQ(client.try_submit({job()}, DRM_ANE_PRIORITY_LOW), EBUSY);
  EXPECT_TRUE(Client().computes());
  gate.open();
  EXPECT_EQ(client.status(last), 0);
  EXPECT_EQ(client.try_submit(std::vector(info.max_submit_jobs, job())), 0);
}

}  // namespace
}  // namespace ane::uapi
