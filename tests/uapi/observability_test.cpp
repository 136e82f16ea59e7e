// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/uapi/support/driver.hpp"

namespace ane::uapi {
namespace {

class Observability : public SessionTest {
 protected:
  static std::string fdinfo(const Client& of) {
    return read_file("/proc/self/fdinfo/" + std::to_string(of.fd().get()));
  }
  static std::int64_t stat(const std::string& key) {
    return value_of(read_file(sysfs("ane_stats")), key);
  }
  // Returns the time that the driver reports for them.
  std::int64_t run_jobs(int count) const {
    std::int64_t total = 0;
    for (int i = 0; i < count; ++i) {
      const drm_ane_job_result result = client.wait(client.submit({job()}));
      total += static_cast<std::int64_t>(result.end_ns - result.start_ns);
    }
    return total;
  }
};

TEST_F(Observability, FdinfoNamesTheDriverAndTheClient) {
  EXPECT_EQ(count_of(fdinfo(client), "drm-driver:\tane\n"), 1U);
  EXPECT_NE(value_of(fdinfo(client), "drm-client-id"), value_of(fdinfo(Client()), "drm-client-id"));
}

TEST_F(Observability, FdinfoChargesEngineTimeToItsClient) {
  const Client idle;
  EXPECT_EQ(value_of(fdinfo(client), "drm-engine-ane"), 0);
  const std::int64_t total = run_jobs(3);
  EXPECT_EQ(value_of(fdinfo(client), "drm-engine-ane"), total);
  EXPECT_EQ(value_of(fdinfo(idle), "drm-engine-ane"), 0);
}

TEST_F(Observability, FdinfoCountsMemory) {
  constexpr std::int64_t kSize = 1 << 20;
  const std::string before = fdinfo(client);
  const auto growth = [&](const char* key) {
    return value_of(fdinfo(client), key) - value_of(before, key);
  };
  const Buffer buffer = client.buffer(kSize);
  EXPECT_EQ(growth("drm-total-memory"), kSize);
  EXPECT_EQ(growth("drm-resident-memory"), kSize);
  EXPECT_EQ(growth("drm-shared-memory"), 0);
  const Fd dma_buf = client.export_buffer(buffer);
  EXPECT_EQ(growth("drm-shared-memory"), kSize);
  client.close_buffer(buffer);
  EXPECT_EQ(growth("drm-total-memory"), 0);
}

TEST_F(Observability, StatsCountJobsAndBusyTime) {
  run_jobs(1);
  const std::int64_t jobs = stat("jobs"), busy = stat("busy_ns");
  EXPECT_EQ(read_file(sysfs("ane_stats")),
            "busy_ns " + std::to_string(busy) + "\njobs " + std::to_string(jobs) + "\n");
  const std::int64_t total = run_jobs(3);
  EXPECT_EQ(stat("jobs"), jobs + 3);
  EXPECT_EQ(stat("busy_ns"), busy + total);
}

TEST_F(Observability, StatsIncludeAJobStillRunning) {
  const std::int64_t busy = stat("busy_ns");
  const auto duration = model::job_duration_ms(500);
  const std::uint64_t id = client.submit({job()});
  ASSERT_TRUE(model::wait_until_busy());
  EXPECT_GT(stat("busy_ns"), busy);
  EXPECT_EQ(client.status(id), 0);
}

TEST_F(Observability, SysfsModes) {
  for (const auto& [name, mode] :
       {std::pair{"ane_stats", 0444U}, {"wedged", 0444U}, {"reset", 0200U}}) {
    struct stat status {};
    checked(::stat(sysfs(name).c_str(), &status), name);
    EXPECT_EQ(status.st_mode & 0777, mode) << name;
  }
  EXPECT_NE(read_line("/sys/module/ane/version"), "");
}

TEST_F(Observability, DebugfsFollowsWhatClientsHold) {
  const std::string before = idle_resources();
  const auto growth = [&](const char* key) { return state(key) - value_of(before, key); };
  {
    const Gate gate;
    const Session other;
    other.client.submit({other.job().after(gate.in(other.client)), other.job()});
    EXPECT_EQ(growth("clients"), 1);
    EXPECT_EQ(growth("programs"), 1);
    EXPECT_EQ(growth("jobs_queued"), 2);
    EXPECT_GE(growth("mappings"), 2);
    EXPECT_GE(growth("mapped_bytes"), static_cast<std::int64_t>(2 * kPage));
  }
  EXPECT_TRUE(eventually([&] { return resources() == before; })) << resources();
}

TEST_F(Observability, TracepointsMarkQueueStartAndEnd) {
  require_root();
  run_jobs(1);
  // An instance of our own leaves the machine's tracing alone.
  const std::string instance = "/sys/kernel/tracing/instances/ane-test";
  if (mkdir(instance.c_str(), 0700) != 0) skip("needs tracefs");
  const Cleanup remove([&] { rmdir(instance.c_str()); });
  write_file(instance + "/events/ane/enable", "1");
  run_jobs(2);
  const std::string trace = read_file(instance + "/trace");
  for (const char* event : {"ane_job_queue:", "ane_job_start:", "ane_job_end:"}) {
    EXPECT_EQ(count_of(trace, event), 2U) << event << "\n" << trace;
  }
  EXPECT_LT(trace.find("ane_job_queue:"), trace.find("ane_job_start:"));
  EXPECT_LT(trace.find("ane_job_start:"), trace.find("ane_job_end:"));
}

}  // namespace
}  // namespace ane::uapi
