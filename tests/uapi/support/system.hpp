// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

// Descriptors, files, clocks and processes. A call that should work and does not throws, which
// fails the test.
namespace ane::uapi {

inline constexpr std::int64_t kMillisecond = 1'000'000;
inline constexpr std::uint64_t kPage = 16384;
inline constexpr uid_t kNobody = 65534;
// Nothing is ever mapped at this user address.
inline constexpr std::uint64_t kBadPointer = 8;

class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(const std::string& path, int flags);
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  void close();
  int get() const { return fd_; }
  // Returns 0 or the errno.
  int ioctl(unsigned long request, void* argument) const;
  bool readable(int timeout_ms = 0) const;

 private:
  int fd_;
};

// Ends the test as skipped, from any depth.
[[noreturn]] void skip(const std::string& reason);
void require_root();
// The engine's compatible without "apple," and "-ane", such as "t8103"; empty if there is none.
const std::string& soc();
bool on_m2();
void require_m1(const std::string& reason);
void require_m2();
void check(int error, const std::string& what);
// For calls that return a negative number and set errno.
int checked(long result, const std::string& what);

template <typename T>
std::uint64_t address_of(T* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

std::int64_t now();
// Long enough that only a fault in the driver reaches it.
std::int64_t deadline();
void sleep_ms(int milliseconds);
// Polls, since the driver leaves releases and recovery to workers.
bool eventually(const std::function<bool()>& condition);

bool exists(const std::string& path);
std::vector<std::string> glob(const std::string& pattern);
std::string read_file(const std::string& path);
// The first line, without its end.
std::string read_line(const std::string& path);
int try_write(const std::string& path, const std::string& text);
void write_file(const std::string& path, const std::string& text);
// The number on the line "KEY VALUE" or "KEY: VALUE", in bytes if a binary unit follows it.
std::int64_t value_of(const std::string& text, const std::string& key);
std::size_t count_of(const std::string& text, const std::string& part);

// Runs something when the test ends, however it ends.
class Cleanup {
 public:
  explicit Cleanup(std::function<void()> action) : action_(std::move(action)) {}
  Cleanup(const Cleanup&) = delete;
  ~Cleanup();

 private:
  std::function<void()> action_;
};

// Gives a kernel setting a value until the result is destroyed.
[[nodiscard]] Cleanup set_file(const std::string& path, const std::string& value);

// A forked process, in which EXPECT works. It is killed if it is not joined.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  ~Child() { kill(); }

  // Whether it exited with every expectation met.
  bool join();
  // Whether it was still running, or had ended well.
  bool kill();
  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

// What a command writes to its standard output and error. It must end as `succeeds` says.
std::string output_of(const std::vector<std::string>& command, bool succeeds = true);

void drop_privileges();
// Runs `body` in a process with no capabilities, and fails the test if that fails.
void as_user(const std::function<void()>& body);

}  // namespace ane::uapi
