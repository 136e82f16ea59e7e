// SPDX-License-Identifier: MIT
#include "tests/runtime/fixture.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::uint64_t> allocations = 0;

void* counted(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  ++allocations;
  return memory;
}

}  // namespace

void* operator new(std::size_t size) { return counted(std::malloc(size + 1)); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return std::malloc(size + 1);
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto unit = static_cast<std::size_t>(alignment);
  return counted(std::aligned_alloc(unit, (size / unit + 1) * unit));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

namespace ane::test {
namespace {

// sw_sync has no public header.
struct TimelineFence {
  std::uint32_t value;
  char name[32];
  std::int32_t fd;
};
constexpr unsigned long kCreateFence = _IOWR('W', 0, TimelineFence);
constexpr unsigned long kAdvance = _IOW('W', 1, std::uint32_t);

}  // namespace

void Fd::reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

bool Fd::readable(int timeout_ms) const {
  pollfd event = {fd_, POLLIN, 0};
  return poll(&event, 1, timeout_ms) == 1 && (event.revents & POLLIN) != 0;
}

Gate::Gate(const Device& device) : control_(::open("/sys/kernel/debug/sync/sw_sync", O_RDWR)) {
  TimelineFence request = {1, "gate", -1};
  timeline_ = ioctl(control_.get(), kCreateFence, &request) == 0;
  int ends[2];
  if (timeline_) {
    fence_.reset(request.fd);
  } else if (device.name() == "emulator" && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0) {
    control_.reset(ends[0]);
    fence_.reset(ends[1]);
  }
}

void Gate::open() {
  const std::uint32_t one = 1, success = 0;
  ASSERT_GE(timeline_ ? ioctl(control_.get(), kAdvance, &one)
                      : send(control_.get(), &success, sizeof success, 0),
            0);
}

Program load(const Device& device, const format::Program& source, std::uint32_t flags) {
  const std::vector<std::uint8_t> file = format::write_hwx(source);
  return {device, std::as_bytes(std::span(file)), flags};
}

Values ramp(float first, float step) {
  Values values(60);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = first + step * i;
  return values;
}

testing::AssertionResult fails(ane_status status, const std::string& text,
                               const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    if (error.status() == status && std::string(error.what()).find(text) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << ane_status_name(error.status()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it succeeded";
}

std::uint64_t allocation_count() { return allocations; }

Request Runtime::adder(float first) {
  Request request(add);
  request.write(a, ramp(first));
  request.write(b, ramp(1, 0));
  return request;
}

Request Runtime::follower(Request& producer) {
  Request request(add);
  request.bind(a, producer.binding(sum));
  request.write(b, ramp(1, 0));
  return request;
}

}  // namespace ane::test
