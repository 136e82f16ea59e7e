// SPDX-License-Identifier: MIT
#pragma once

#include <drm/ane_legacy.h>
#include <gtest/gtest.h>

#include "tests/uapi/support/client.hpp"

// The driver's files, the SoC model's controls, and what most tests start from.
namespace ane::uapi {

// A file in the platform device's directory.
std::string sysfs(const std::string& name);
std::string parameter(const std::string& name);
// A count from the driver's debugfs.
std::int64_t state(const std::string& key);
// Every count there that a client can raise and must give back.
std::string resources();
// Waits for what earlier clients left to be released, and returns resources().
std::string idle_resources();

// Outside the virtual Mac these skip the test.
namespace model {

// Injections wait for a job of this many tasks, so that they hit no other.
inline constexpr unsigned kVictimTasks = 3;

bool present();
void command(const std::string& line);
void inject(const std::string& injection);
std::int64_t status(const std::string& name);
[[nodiscard]] Cleanup set(const std::string& name, const std::string& value,
                          const std::string& afterwards);
[[nodiscard]] Cleanup job_duration_ms(int milliseconds);
bool wait_until_busy();

}  // namespace model

[[nodiscard]] Cleanup short_timeout();

// A client with a program that turns the input's tensor kSeed into kSeed + 1.
struct Session {
  static constexpr int kSeed = 10;

  Job job() const { return {program, input, output}; }
  // The same, but the one that injections hit.
  Job victim() const { return {client.program(increment(model::kVictimTasks)), input, output}; }

  Client client;
  Buffer input = client.tensor(kSeed);
  Buffer output = client.buffer();
  std::uint32_t program = client.program();
};

class SessionTest : public testing::Test, public Session {};

Buffer legacy_buffer(const Client& client, std::uint64_t size);

// Buffers as the earlier drivers' library lays them out on an M1.
struct LegacyModel {
  LegacyModel(const Client& client, const Image& image);

  void load(const Image& image);
  int submit() { return client.call(DRM_IOCTL_ANE_SUBMIT, args); }

  const Client& client;
  Buffer command, bootstrap, input, output;
  drm_ane_submit args{};
};

// Runs the image as the earlier drivers' library would on this chip, and gives the errno.
std::function<int()> earlier_library(const Client& client, const Image& image);

// The driver's messages from its construction on.
class KernelLog {
 public:
  KernelLog();
  // Those that name the driver or a DART; other drivers may talk meanwhile.
  std::string ours() const;

 private:
  Fd log_;
};

// What a program did to the tensors of another client, by aiming far beyond its own buffers.
struct Trespass {
  bool read = false;
  bool changed = false;
};
Trespass trespass(Sizing sizing);

}  // namespace ane::uapi
