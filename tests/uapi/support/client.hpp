// SPDX-License-Identifier: MIT
#pragma once

#include <drm/ane_drm.h>

#include <memory>

#include "tests/uapi/support/programs.hpp"
#include "tests/uapi/support/system.hpp"

// The ioctls, with no library between them and the tests. Calls named try_* return the errno.
namespace ane::uapi {

inline constexpr std::uint32_t kBadHandle = 0x7fff0000;
inline constexpr std::uint32_t kBadFlag = 1U << 31;
inline constexpr std::uint32_t kReadWrite = DRM_ANE_ACCESS_READ | DRM_ANE_ACCESS_WRITE;

// The handle stays open until its client closes it; the mapping ends with the last copy.
struct Buffer {
  static Buffer map(const Fd& fd, std::uint64_t offset, std::uint64_t size, std::uint32_t handle);

  std::uint8_t* data() const { return memory.get(); }
  void write(int seed, std::uint64_t offset = 0) const { write_tensor(data() + offset, seed); }
  int read(std::uint64_t offset = 0) const { return read_tensor(data() + offset); }
  void copy_in(const std::vector<std::uint8_t>& bytes, std::uint64_t offset = 0) const;
  bool is_zero(std::uint64_t from = 0) const;

  std::uint32_t handle = 0;
  std::uint64_t size = 0;
  std::shared_ptr<std::uint8_t> memory;
};

inline drm_ane_binding bind(std::uint32_t slot, const Buffer& buffer, std::uint64_t offset = 0) {
  return {slot, buffer.handle, offset, 0, 0};
}

struct Job {
  Job(std::uint32_t program, const Buffer& input, const Buffer& output)
      : Job(program, {bind(kInputSlot, input), bind(kOutputSlot, output)}) {}
  Job(std::uint32_t program, std::vector<drm_ane_binding> bindings)
      : program(program), bindings(std::move(bindings)) {}

  Job& after(std::uint32_t syncobj, std::uint64_t point = 0);
  Job& signals(std::uint32_t syncobj, std::uint64_t point = 0);

  std::uint32_t program;
  std::vector<drm_ane_binding> bindings;
  std::vector<drm_ane_sync> in_syncs, out_syncs;
};

// The arguments of a valid submission, for a test to spoil.
struct Submission {
  explicit Submission(std::vector<Job> list, std::uint32_t priority = DRM_ANE_PRIORITY_NORMAL);
  Submission(const Submission&) = delete;

  std::vector<Job> jobs;
  std::vector<drm_ane_job> raw;
  drm_ane_job_submit args{};
};

// Likewise. It points into `image` and `constants`.
drm_ane_program_create program_args(const Image& image);
drm_ane_program_create program_args(const Image& image,
                                    const std::vector<drm_ane_binding>& constants);

// The first node of our driver, such as "accel0"; empty if there is none.
std::string find_node();

class Client {
 public:
  // Skips the test on a machine with no engine.
  Client();

  const Fd& fd() const { return fd_; }
  void close() { fd_.close(); }
  template <typename Args>
  int call(unsigned long request, Args&& args) const {
    return fd_.ioctl(request, &args);
  }
  drm_ane_device_info info() const;

  Buffer buffer(std::uint64_t size = kPage) const;
  Buffer tensor(int seed) const;
  Buffer map(std::uint32_t handle, std::uint64_t size) const;
  void close_buffer(const Buffer& buffer) const;
  int try_begin(const Buffer& buffer, std::uint32_t flags, std::int64_t timeout_ns) const;
  void end_write(const Buffer& buffer, std::uint64_t offset = 0, std::uint64_t size = 0) const;
  Fd export_buffer(const Buffer& buffer) const;
  // The result is not mapped.
  Buffer import_buffer(const Fd& dma_buf) const;

  // Weights, if the image has any and `constants` is empty, get a buffer of their own.
  std::uint32_t program(const Image& image = increment(),
                        std::vector<drm_ane_binding> constants = {}) const;
  void destroy_program(std::uint32_t program) const;

  int try_submit(std::vector<Job> jobs, std::uint32_t priority = DRM_ANE_PRIORITY_NORMAL) const;
  // Returns the first id.
  std::uint64_t submit(std::vector<Job> jobs,
                       std::uint32_t priority = DRM_ANE_PRIORITY_NORMAL) const;
  int try_wait(std::uint64_t id, std::int64_t timeout_ns) const;
  drm_ane_job_result wait(std::uint64_t id) const;
  int status(std::uint64_t id) const { return wait(id).status; }
  int run(const Job& job) const { return status(submit({job})); }
  // Whether the job is still unfinished after it has had time to run.
  bool is_held(std::uint64_t id) const;
  // Whether a new job on new buffers gives the right tensor.
  bool computes() const;

  std::uint32_t syncobj(std::uint32_t flags = 0) const;
  std::uint32_t syncobj(const Fd& sync_file) const;
  Fd sync_file(std::uint32_t syncobj) const;
  int try_wait_sync(std::uint32_t syncobj, std::uint64_t point, std::int64_t timeout_ns) const;

 private:
  Fd fd_;
};

// 0 while a sync file's fence is pending, and then 1 or a negative errno.
int fence_status(const Fd& sync_file);

// A fence that the test signals, from the kernel's sw_sync. Without that the test is skipped.
class Gate {
 public:
  Gate();

  const Fd& fence() const { return fence_; }
  std::uint32_t in(const Client& client) const { return client.syncobj(fence_); }
  void open() const;
  // Signals the fence with an error.
  void fail() { timeline_.close(); }

 private:
  Fd timeline_, fence_;
};

}  // namespace ane::uapi
