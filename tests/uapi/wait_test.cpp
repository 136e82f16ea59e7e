// SPDX-License-Identifier: MIT
#include <sys/time.h>

#include <csignal>

#include "tests/uapi/support/driver.hpp"

namespace ane::uapi {
namespace {

class Wait : public SessionTest {
 protected:
  int wait() { return client.call(DRM_IOCTL_ANE_JOB_WAIT, args); }

  std::vector<drm_ane_job_result> results{2};
  drm_ane_job_wait args{client.submit({job()}), deadline(), address_of(results.data()),
                        sizeof(drm_ane_job_result), 0};
};

TEST_F(Wait, BadFlags) {
  args.flags = kBadFlag;
  EXPECT_EQ(wait(), EINVAL);
}

TEST_F(Wait, BadId) {
  for (const std::uint64_t id : {0ULL, args.id + 1, args.id + (1ULL << 32), ~0ULL}) {
    EXPECT_EQ(client.try_wait(id, deadline()), ENOENT) << id;
  }
}

TEST_F(Wait, AnotherClientsJob) { EXPECT_EQ(Client().try_wait(args.id, 0), ENOENT); }

TEST_F(Wait, BadPointer) {
  args.result = kBadPointer;
  EXPECT_EQ(wait(), EFAULT);
}

TEST_F(Wait, BadResultSize) {
  for (const std::uint32_t size : {0U, args.result_size - 8, 4097U}) {
    args.result_size = size;
    EXPECT_EQ(wait(), EINVAL) << size;
  }
}

TEST_F(Wait, ALongerResultIsFilled) {
  args.result_size *= 2;
  EXPECT_EQ(wait(), 0);
  EXPECT_EQ(results[0].end_ns, client.wait(args.id).end_ns);
  EXPECT_EQ(results[1].end_ns, 0U);
}

TEST_F(Wait, TimesOutNoSoonerThanAsked) {
  const Gate gate;
  const std::uint64_t id = client.submit({job().after(gate.in(client))});
  EXPECT_EQ(client.try_wait(id, 0), ETIME);
  EXPECT_EQ(client.try_wait(id, -1), ETIME);
  const std::int64_t limit = now() + 30 * kMillisecond;
  EXPECT_EQ(client.try_wait(id, limit), ETIME);
  EXPECT_GE(now(), limit);
  gate.open();
  EXPECT_EQ(client.try_wait(id, INT64_MAX), 0);
  EXPECT_EQ(client.try_wait(id, 0), 0);
}

TEST_F(Wait, ASignalInterruptsIt) {
  const Gate gate;
  const std::uint64_t id = client.submit({job().after(gate.in(client))});
  Child child([&] {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often{{0, 20'000}, {0, 20'000}};
    setitimer(ITIMER_REAL, &often, nullptr);
    EXPECT_EQ(client.try_wait(id, deadline()), EINTR);
  });
  EXPECT_TRUE(child.join());
  gate.open();
  EXPECT_EQ(client.status(id), 0);
}

TEST_F(Wait, TimestampsAreInOrder) {
  const auto before = static_cast<std::uint64_t>(now());
  const drm_ane_job_result result = client.wait(client.submit({job()}));
  const drm_ane_job_result earlier = client.wait(args.id);
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.fault_slot, DRM_ANE_NO_SLOT);
  EXPECT_LE(before, result.submit_ns);
  EXPECT_LE(result.submit_ns, result.start_ns);
  EXPECT_LE(earlier.end_ns, result.start_ns);
  EXPECT_LT(result.start_ns, result.end_ns);
  EXPECT_LE(result.end_ns, static_cast<std::uint64_t>(now()));
  // The firmware's events carry no time.
  EXPECT_EQ(result.engine_ticks == earlier.engine_ticks, on_m2());
}

TEST_F(Wait, OldResultsAreDroppedButNoPendingJob) {
  const drm_ane_device_info info = client.info();
  const Gate gate;
  const Job slow = Job(program, input, client.buffer()).after(gate.in(client));
  const std::uint64_t pending = client.submit({slow}, DRM_ANE_PRIORITY_LOW);
  const std::vector<Job> batch(std::min(info.max_submit_jobs, info.max_queued_jobs / 2), job());
  std::uint64_t last = pending;
  while (last < pending + info.result_count) {
    last = client.submit(batch) + batch.size() - 1;
    ASSERT_EQ(client.status(last), 0);
  }
  // A job's result takes its place just after its waiters have been woken.
  EXPECT_TRUE(eventually([&] { return client.try_wait(args.id, 0) == ENOENT; }));
  EXPECT_EQ(client.try_wait(last - info.result_count + 1, 0), 0);
  EXPECT_EQ(client.try_wait(pending, 0), ETIME);
  gate.open();
  EXPECT_EQ(client.status(pending), 0);
}

}  // namespace
}  // namespace ane::uapi
