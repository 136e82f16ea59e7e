// SPDX-License-Identifier: MIT
#include "tests/uapi/support/client.hpp"

#include <fcntl.h>
#include <linux/sync_file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace ane::uapi {
namespace {

// sw_sync is a debugging aid, so the kernel installs no header for it.
struct SwSyncFence {
  std::uint32_t value;
  char name[32];
  std::int32_t fd;
};
constexpr auto kSwSyncCreateFence = _IOWR('W', 0, SwSyncFence);
constexpr auto kSwSyncIncrement = _IOW('W', 1, std::uint32_t);

template <typename T>
std::uint32_t length(const std::vector<T>& list) {
  return static_cast<std::uint32_t>(list.size());
}

}  // namespace

Buffer Buffer::map(const Fd& fd, std::uint64_t offset, std::uint64_t size, std::uint32_t handle) {
  void* memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), static_cast<off_t>(offset));
  check(memory == MAP_FAILED ? errno : 0, "mmap");
  const auto unmap = [size](std::uint8_t* start) { munmap(start, size); };
  return {handle, size, {static_cast<std::uint8_t*>(memory), unmap}};
}

void Buffer::copy_in(const std::vector<std::uint8_t>& bytes, std::uint64_t offset) const {
  if (offset + bytes.size() > size) throw std::length_error("the buffer is too small");
  std::copy(bytes.begin(), bytes.end(), data() + offset);
}

bool Buffer::is_zero(std::uint64_t from) const {
  return data()[from] == 0 && std::memcmp(data() + from, data() + from + 1, size - from - 1) == 0;
}

Job& Job::after(std::uint32_t syncobj, std::uint64_t point) {
  in_syncs.push_back({syncobj, 0, point});
  return *this;
}

Job& Job::signals(std::uint32_t syncobj, std::uint64_t point) {
  out_syncs.push_back({syncobj, 0, point});
  return *this;
}

Submission::Submission(std::vector<Job> list, std::uint32_t priority) : jobs(std::move(list)) {
  for (Job& job : jobs) {
    raw.push_back({address_of(job.bindings.data()), address_of(job.in_syncs.data()),
                   address_of(job.out_syncs.data()), job.program, length(job.bindings),
                   length(job.in_syncs), length(job.out_syncs), 0, 0});
  }
  args.jobs = address_of(raw.data());
  args.job_count = length(raw);
  args.job_size = sizeof(drm_ane_job);
  args.binding_size = sizeof(drm_ane_binding);
  args.sync_size = sizeof(drm_ane_sync);
  args.priority = priority;
}

drm_ane_program_create program_args(const Image& image) {
  drm_ane_program_create args{};
  args.stream = address_of(image.stream.data());
  args.stream_size = length(image.stream);
  args.first_task_size = image.first_task_size;
  args.task_count = image.task_count;
  args.generation = on_m2() ? 14 : 13;
  return args;
}

drm_ane_program_create program_args(const Image& image,
                                    const std::vector<drm_ane_binding>& constants) {
  drm_ane_program_create args = program_args(image);
  args.constants = address_of(constants.data());
  args.constant_count = length(constants);
  args.constant_size = sizeof(drm_ane_binding);
  return args;
}

std::string find_node() {
  const auto nodes = glob("/sys/bus/platform/drivers/ane/*/accel/accel*");
  return nodes.empty() ? "" : nodes[0].substr(nodes[0].rfind('/') + 1);
}

Client::Client() {
  const std::string node = find_node();
  if (node.empty()) {
    if (std::getenv("ANE_VM_SOC") != nullptr) throw std::runtime_error("the driver is not bound");
    skip("needs a Neural Engine");
  }
  fd_ = Fd("/dev/accel/" + node, O_RDWR);
}

drm_ane_device_info Client::info() const {
  drm_ane_device_info info{};
  check(call(DRM_IOCTL_ANE_QUERY,
             drm_ane_query{DRM_ANE_QUERY_DEVICE, 0, sizeof info, 0, address_of(&info)}),
        "QUERY");
  return info;
}

Buffer Client::buffer(std::uint64_t size) const {
  drm_ane_buffer_create args{size, 0, 0};
  check(call(DRM_IOCTL_ANE_BUFFER_CREATE, args), "BUFFER_CREATE");
  return map(args.handle, args.size);
}

Buffer Client::tensor(int seed) const {
  Buffer result = buffer();
  result.write(seed);
  return result;
}

Buffer Client::map(std::uint32_t handle, std::uint64_t size) const {
  drm_ane_buffer_mmap_offset args{handle, 0, 0};
  check(call(DRM_IOCTL_ANE_BUFFER_MMAP_OFFSET, args), "BUFFER_MMAP_OFFSET");
  return Buffer::map(fd_, args.offset, size, handle);
}

void Client::close_buffer(const Buffer& buffer) const {
  check(call(DRM_IOCTL_GEM_CLOSE, drm_gem_close{buffer.handle, 0}), "GEM_CLOSE");
}

int Client::try_begin(const Buffer& buffer, std::uint32_t flags, std::int64_t timeout_ns) const {
  return call(DRM_IOCTL_ANE_BUFFER_BEGIN_ACCESS,
              drm_ane_buffer_access{buffer.handle, flags, 0, 0, timeout_ns});
}

void Client::end_write(const Buffer& buffer, std::uint64_t offset, std::uint64_t size) const {
  check(call(DRM_IOCTL_ANE_BUFFER_END_ACCESS,
             drm_ane_buffer_access{buffer.handle, DRM_ANE_ACCESS_WRITE, offset, size, 0}),
        "BUFFER_END_ACCESS");
}

Fd Client::export_buffer(const Buffer& buffer) const {
  drm_prime_handle args{buffer.handle, DRM_CLOEXEC | DRM_RDWR, -1};
  check(call(DRM_IOCTL_PRIME_HANDLE_TO_FD, args), "PRIME_HANDLE_TO_FD");
  return Fd(args.fd);
}

Buffer Client::import_buffer(const Fd& dma_buf) const {
  drm_prime_handle args{0, 0, dma_buf.get()};
  check(call(DRM_IOCTL_PRIME_FD_TO_HANDLE, args), "PRIME_FD_TO_HANDLE");
  return {args.handle, static_cast<std::uint64_t>(lseek(dma_buf.get(), 0, SEEK_END)), {}};
}

std::uint32_t Client::program(const Image& image, std::vector<drm_ane_binding> constants) const {
  if (constants.empty() && !image.weights.empty()) {
    const Buffer weights = buffer(image.weights.size());
    weights.copy_in(image.weights);
    constants.push_back(bind(kWeightSlot, weights));
  }
  drm_ane_program_create args = program_args(image, constants);
  const int error = call(DRM_IOCTL_ANE_PROGRAM_CREATE, args);
  check(error, "PROGRAM_CREATE, rule " + std::to_string(args.verdict.rule));
  return args.handle;
}

void Client::destroy_program(std::uint32_t program) const {
  check(call(DRM_IOCTL_ANE_PROGRAM_DESTROY, drm_ane_program_destroy{program, 0}),
        "PROGRAM_DESTROY");
}

int Client::try_submit(std::vector<Job> jobs, std::uint32_t priority) const {
  return call(DRM_IOCTL_ANE_JOB_SUBMIT, Submission(std::move(jobs), priority).args);
}

std::uint64_t Client::submit(std::vector<Job> jobs, std::uint32_t priority) const {
  Submission submission(std::move(jobs), priority);
  check(call(DRM_IOCTL_ANE_JOB_SUBMIT, submission.args), "JOB_SUBMIT");
  return submission.args.first_id;
}

int Client::try_wait(std::uint64_t id, std::int64_t timeout_ns) const {
  drm_ane_job_result result{};
  return call(DRM_IOCTL_ANE_JOB_WAIT,
              drm_ane_job_wait{id, timeout_ns, address_of(&result), sizeof result, 0});
}

drm_ane_job_result Client::wait(std::uint64_t id) const {
  drm_ane_job_result result{};
  check(call(DRM_IOCTL_ANE_JOB_WAIT,
             drm_ane_job_wait{id, deadline(), address_of(&result), sizeof result, 0}),
        "JOB_WAIT");
  return result;
}

bool Client::is_held(std::uint64_t id) const {
  return try_wait(id, now() + 50 * kMillisecond) == ETIME;
}

bool Client::computes() const {
  const Buffer output = buffer();
  return run({program(), tensor(700), output}) == 0 && output.read() == 701;
}

std::uint32_t Client::syncobj(std::uint32_t flags) const {
  drm_syncobj_create args{0, flags};
  check(call(DRM_IOCTL_SYNCOBJ_CREATE, args), "SYNCOBJ_CREATE");
  return args.handle;
}

std::uint32_t Client::syncobj(const Fd& sync_file) const {
  drm_syncobj_handle args{};
  args.handle = syncobj();
  args.flags = DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE;
  args.fd = sync_file.get();
  check(call(DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE, args), "SYNCOBJ_FD_TO_HANDLE");
  return args.handle;
}

Fd Client::sync_file(std::uint32_t syncobj) const {
  drm_syncobj_handle args{};
  args.handle = syncobj;
  args.flags = DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE;
  check(call(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, args), "SYNCOBJ_HANDLE_TO_FD");
  return Fd(args.fd);
}

int Client::try_wait_sync(std::uint32_t syncobj, std::uint64_t point,
                          std::int64_t timeout_ns) const {
  drm_syncobj_timeline_wait args{};
  args.handles = address_of(&syncobj);
  args.points = address_of(&point);
  args.timeout_nsec = timeout_ns;
  args.count_handles = 1;
  return call(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT, args);
}

int fence_status(const Fd& sync_file) {
  sync_file_info info{};
  check(sync_file.ioctl(SYNC_IOC_FILE_INFO, &info), "SYNC_IOC_FILE_INFO");
  return info.status;
}

Gate::Gate() : timeline_(::open("/sys/kernel/debug/sync/sw_sync", O_RDWR | O_CLOEXEC)) {
  if (timeline_.get() < 0) skip("needs root and CONFIG_SW_SYNC");
  SwSyncFence args{1, "gate", -1};
  check(timeline_.ioctl(kSwSyncCreateFence, &args), "SW_SYNC_IOC_CREATE_FENCE");
  fence_ = Fd(args.fd);
}

void Gate::open() const {
  std::uint32_t steps = 1;
  check(timeline_.ioctl(kSwSyncIncrement, &steps), "SW_SYNC_IOC_INC");
}

}  // namespace ane::uapi
