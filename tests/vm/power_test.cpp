// SPDX-License-Identifier: MIT
#include "tests/vm/module.hpp"

namespace ane::uapi {
namespace {

constexpr std::int64_t kIdleKhz = 600'000, kFullKhz = 3'000'000;

// Goes through every phase of suspend and resume, with no sleep between them.
void suspend_and_resume() {
  const auto delay = set_file("/sys/module/suspend/parameters/pm_test_delay", "0");
  const Cleanup untest([] { write_file("/sys/power/pm_test", "none"); });
  write_file("/sys/power/pm_test", "platform");
  write_file("/sys/power/state", "freeze");
}

TEST(Power, EveryDomainIsOffASecondAfterTheAutosuspendDelay) {
  const auto idle_off = set_file(parameter("fw_idle_off"), "1");
  const Session session;
  EXPECT_EQ(read_line(sysfs("power/autosuspend_delay_ms")), "1500");
  EXPECT_EQ(session.client.run(session.job()), 0);
  EXPECT_GT(model::status("domains_on"), 0);
  sleep_ms(1500 + 1000);
  EXPECT_EQ(model::status("domains_on"), 0);
  EXPECT_EQ(read_line(sysfs("power/runtime_status")), "suspended");
  session.input.write(20);
  EXPECT_EQ(session.client.run(session.job()), 0);
  EXPECT_EQ(session.output.read(), 21);
}

TEST(Power, JobsAndMappingsSurvivePowerCycles) {
  const auto module = reload_with("autosuspend_ms=0 fw_idle_off=1");
  const Session first, second;
  for (int round = 0; round < 10; ++round) {
    const Session& session = round % 3 == 0 ? first : second;
    const Buffer output = session.client.buffer();
    if (round % 2 == 0) {
      ASSERT_TRUE(powers_off());
    }
    EXPECT_EQ(session.client.run({session.program, session.input, output}), 0);
    EXPECT_EQ(output.read(), Session::kSeed + 1);
    session.client.close_buffer(output);
  }
  EXPECT_TRUE(powers_off());
}

// Each invalidation wakes the DARTs, and whether they then suspend together is a matter of chance.
TEST(Power, MappingWhileOffLeavesThePowerOff) {
  const auto module = reload_with("autosuspend_ms=0 fw_idle_off=1");
  const Session session;
  EXPECT_EQ(session.client.run(session.job()), 0);
  sleep_ms(500);  // until the check that follows the engine's own suspend is over
  for (int round = 0; round < 50; ++round) {
    const Buffer buffer = session.client.buffer();
    ASSERT_TRUE(powers_off()) << "map " << round;
    session.client.close_buffer(buffer);
    ASSERT_TRUE(powers_off()) << "unmap " << round;
  }
}

TEST(Power, StaysOnThroughAJobLongerThanTheDelay) {
  const auto module = reload_with("autosuspend_ms=10 fw_idle_off=1");
  const Session session;
  model::inject("late-event 200000");
  EXPECT_EQ(session.client.run(session.victim()), 0);
  EXPECT_EQ(session.output.read(), Session::kSeed + 1);
}

TEST(Power, RecoveryWorksWithRuntimePmForbidden) {
  const auto timeout = short_timeout();
  const auto control = set_file(sysfs("power/control"), "on");
  const Session session;
  for (const char* injection : {"hang", on_m2() ? "crash" : "fault"}) {
    const std::int64_t power_offs = model::status("power_offs");
    model::inject(injection);
    EXPECT_NE(session.client.run(session.victim()), 0);
    EXPECT_GT(model::status("power_offs"), power_offs);
    EXPECT_TRUE(session.client.computes());
    EXPECT_EQ(read_line(sysfs("power/control")), "on");
  }
}

TEST(Power, SystemSleepKeepsQueuedJobs) {
  constexpr int kPairs = 10;
  const Session session;
  const Gate gate;
  const auto duration = model::job_duration_ms(25);
  std::vector<Job> chain;
  for (int i = 0; i < kPairs; ++i) {
    chain.insert(chain.end(), {session.job(), {session.program, session.output, session.input}});
  }
  chain.back().after(gate.in(session.client));
  const std::uint64_t last = session.client.submit(chain) + chain.size() - 1;
  ASSERT_TRUE(model::wait_until_busy());
  const std::int64_t power_offs = model::status("power_offs");
  suspend_and_resume();
  EXPECT_GT(model::status("power_offs"), power_offs);
  gate.open();
  EXPECT_EQ(session.client.status(last), 0);
  EXPECT_EQ(session.input.read(), Session::kSeed + 2 * kPairs);
}

TEST(Power, SystemSleepDuringAHang) {
  const auto timeout = set_file(parameter("job_timeout_ms"), "400");
  const Session session;
  model::inject("hang");
  const std::uint64_t id = session.client.submit({session.victim(), session.job()});
  ASSERT_TRUE(model::wait_until_busy());
  suspend_and_resume();
  EXPECT_EQ(session.client.status(id), -ETIMEDOUT);
  EXPECT_EQ(session.client.status(id + 1), 0);
  EXPECT_EQ(session.output.read(), Session::kSeed + 1);
}

TEST(Power, SystemSleepWhileOff) {
  const auto module = reload_with("autosuspend_ms=0 fw_idle_off=1");
  const Session session;
  ASSERT_TRUE(powers_off());
  // Whether the DARTs suspend at the same moment afterwards is a matter of chance.
  for (int round = 0; round < 5; ++round) {
    suspend_and_resume();
    ASSERT_TRUE(powers_off()) << "round " << round;
  }
  EXPECT_TRUE(session.client.computes());
}

bool cpus_reach(std::int64_t khz) {
  return eventually([khz] { return model::status("cpu_min_khz") == khz; });
}

TEST(CpuFrequency, IsHeldUpUntilShortlyAfterTheLastJob) {
  const Session session;
  ASSERT_TRUE(cpus_reach(kIdleKhz));
  model::inject("late-event 500000");
  const std::uint64_t id = session.client.submit({session.victim()});
  EXPECT_TRUE(cpus_reach(kFullKhz));
  sleep_ms(200);
  const std::int64_t khz = model::status("cpu_min_khz");
  EXPECT_TRUE(khz == kFullKhz || session.client.try_wait(id, 0) == 0) << "dropped in mid-job";
  EXPECT_EQ(session.client.status(id), 0);
  EXPECT_TRUE(cpus_reach(kIdleKhz));
}

TEST(CpuFrequency, AParameterLeavesItAlone) {
  const auto off = set_file(parameter("boost_idle_ms"), "0");
  const Session session;
  ASSERT_TRUE(cpus_reach(kIdleKhz));
  model::inject("late-event 100000");
  const std::uint64_t id = session.client.submit({session.victim()});
  EXPECT_TRUE(session.client.is_held(id) || session.client.status(id) == 0);
  EXPECT_EQ(model::status("cpu_min_khz"), kIdleKhz);
  EXPECT_EQ(session.client.status(id), 0);
}

TEST(CpuFrequency, UnloadingDropsTheRequest) {
  const auto module = reload_with("boost_idle_ms=10000");
  EXPECT_TRUE(Client().computes());
  EXPECT_TRUE(cpus_reach(kFullKhz));
  unload_module();
  EXPECT_EQ(model::status("cpu_min_khz"), kIdleKhz);
}

// One suite for each shape of device tree.
TEST(NoClock, IsLeftAlone) {
  EXPECT_TRUE(Client().computes());
  EXPECT_EQ(model::status("clock_level"), 0);
  EXPECT_FALSE(exists(sysfs("perf_state")));
}

TEST(Clock, RisesWithThePowerAndFallsBeforeIt) {
  const auto module = reload_with("");
  EXPECT_TRUE(Client().computes());
  EXPECT_EQ(model::status("clock_level"), 5);
  EXPECT_EQ(read_line(sysfs("perf_state")), "level-5");
  write_file(sysfs("power/autosuspend_delay_ms"), "0");
  ASSERT_TRUE(powers_off());
  EXPECT_EQ(model::status("clock_level"), 0);
  EXPECT_EQ(read_line(sysfs("perf_state")), "level-0");
}

TEST(Clock, FollowsItsParameter) {
  for (const int level : {0, 3}) {
    const auto module = reload_with("dvfs_level=" + std::to_string(level));
    EXPECT_TRUE(Client().computes());
    EXPECT_EQ(model::status("clock_level"), level);
    unload_module();
    EXPECT_EQ(model::status("clock_level"), 0);
  }
}

TEST(Clock, IsRaisedAgainAfterRecovery) {
  const Session session;
  model::inject("fault");
  EXPECT_EQ(session.client.run(session.victim()), -EFAULT);
  EXPECT_TRUE(session.client.computes());
  EXPECT_EQ(model::status("clock_level"), 5);
}

}  // namespace
}  // namespace ane::uapi
