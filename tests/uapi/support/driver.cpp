// SPDX-License-Identifier: MIT
#include "tests/uapi/support/driver.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "tests/uapi/support/abi2.hpp"

namespace ane::uapi {
namespace {

constexpr auto kModel = "/dev/ane-model";

std::string state_file() {
  require_root();
  // Like the nodes, these come in the order of the engines' addresses.
  const auto files = glob("/sys/kernel/debug/accel/*/state");
  if (!files.empty()) return files[0];
  if (!model::present()) skip("needs debugfs");
  throw std::runtime_error("the driver has no state file in debugfs");
}

}  // namespace

std::string sysfs(const std::string& name) {
  return "/sys/class/accel/" + find_node() + "/device/" + name;
}

std::string parameter(const std::string& name) { return "/sys/module/ane/parameters/" + name; }

std::int64_t state(const std::string& key) { return value_of(read_file(state_file()), key); }

std::string resources() {
  const std::string text = read_file(state_file());
  std::string summary;
  for (const char* key : {"clients", "mappings", "mapped_bytes", "programs", "jobs_queued"}) {
    summary += std::string(key) + ": " + std::to_string(value_of(text, key)) + "\n";
  }
  return summary;
}

std::string idle_resources() {
  std::string before, after = resources();
  while (before != after) {
    sleep_ms(100);
    before = std::exchange(after, resources());
  }
  return after;
}

namespace model {

bool present() { return exists(kModel); }

void command(const std::string& line) {
  if (!present()) skip("needs the virtual Mac");
  write_file(kModel, line + "\n");
}

void inject(const std::string& injection) {
  command(injection + " tasks=" + std::to_string(kVictimTasks));
}

std::int64_t status(const std::string& name) {
  if (!present()) skip("needs the virtual Mac");
  return value_of(read_file(kModel), name);
}

Cleanup set(const std::string& name, const std::string& value, const std::string& afterwards) {
  command(name + " " + value);
  return Cleanup([name, afterwards] { command(name + " " + afterwards); });
}

Cleanup job_duration_ms(int milliseconds) {
  return set("duration", std::to_string(1000 * milliseconds), "40");
}

bool wait_until_busy() {
  return eventually([] { return status("busy") == 1 && status("injections_pending") == 0; });
}

}  // namespace model

Cleanup short_timeout() { return set_file(parameter("job_timeout_ms"), "100"); }

LegacyModel::LegacyModel(const Client& client, const Image& image)
    : client(client),
      command(legacy_buffer(client, image.stream.size() + DRM_ANE_CMD_GRAN + image.weights.size())),
      bootstrap(legacy_buffer(client, kPage)),
      input(legacy_buffer(client, kPage)),
      output(legacy_buffer(client, kPage)) {
  args.handles[0] = command.handle;
  args.handles[kOutputSlot] = output.handle;
  args.handles[kInputSlot] = input.handle;
  args.btsp_handle = bootstrap.handle;
  input.write(Session::kSeed);
  load(image);
}

Buffer legacy_buffer(const Client& client, std::uint64_t size) {
  drm_ane_bo_init init{0, 0, size, 0};
  check(client.call(DRM_IOCTL_ANE_BO_INIT, init), "BO_INIT");
  return Buffer::map(client.fd(), init.offset, size, init.handle);
}

void LegacyModel::load(const Image& image) {
  args.tsk_size = image.stream.size();
  args.td_count = image.task_count;
  args.td_size = image.first_task_size;
  command.copy_in(image.stream);
  command.copy_in(image.weights, (args.tsk_size + DRM_ANE_CMD_GRAN - 1) & -DRM_ANE_CMD_GRAN);
  bootstrap.copy_in({image.stream.begin(), image.stream.begin() + image.first_task_size});
  bootstrap.data()[2] = DRM_ANE_FIFO_NID;
}

std::function<int()> earlier_library(const Client& client, const Image& image) {
  if (on_m2()) return [model = Abi2Model(client, image)]() mutable { return model.run(); };
  return [model = LegacyModel(client, image)]() mutable { return model.submit(); };
}

KernelLog::KernelLog() {
  require_root();
  log_ = Fd("/dev/kmsg", O_RDONLY | O_NONBLOCK);
  lseek(log_.get(), 0, SEEK_END);
}

std::string KernelLog::ours() const {
  std::string lines;
  std::array<char, 8192> record{};
  for (ssize_t size = 0; (size = read(log_.get(), record.data(), record.size())) > 0;) {
    const std::string line(record.data(), std::string_view(record.data(), size).find('\n') + 1);
    if (count_of(line, "ane") + count_of(line, "dart") + count_of(line, "drm") > 0) lines += line;
  }
  return lines;
}

Trespass trespass(Sizing sizing) {
  constexpr int kSecret = 1234;
  constexpr std::uint32_t kDistance = 2 << 20;
  const auto mode = model::set("unknown-mode", "copy", "stop");
  // With no other client's buffers to leave holes, addresses follow the order of allocation.
  idle_resources();
  const Cleanup root_again([] { checked(seteuid(0), "seteuid"); });
  checked(seteuid(kNobody), "seteuid");
  const Session intruder;
  const std::uint32_t reader = intruder.client.program(distant_copy(sizing, kDistance, 0));
  const std::uint32_t writer = intruder.client.program(distant_copy(sizing, 0, kDistance));

  // In a shared address space this lies next, and covers the place that the programs aim at.
  const Session owner;
  const Buffer secrets = owner.client.buffer(2ULL * kDistance);
  for (std::uint64_t at = 0; at < secrets.size; at += kTensorBytes) secrets.write(kSecret, at);

  for (const std::uint32_t program : {reader, writer}) {
    // The owner's address space is the last that the engine used.
    EXPECT_EQ(owner.client.run({owner.program, secrets, owner.output}), 0);
    Submission submission({{program, intruder.input, intruder.output}});
    if (intruder.client.call(DRM_IOCTL_ANE_JOB_SUBMIT, submission.args) == 0) {
      intruder.client.wait(submission.args.first_id);
    }
  }
  Trespass result{.read = intruder.output.read() == kSecret};
  for (std::uint64_t at = 0; at < secrets.size; at += kTensorBytes) {
    result.changed |= secrets.read(at) != kSecret;
  }
  return result;
}

}  // namespace ane::uapi
