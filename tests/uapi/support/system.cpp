// SPDX-License-Identifier: MIT
#include "tests/uapi/support/system.hpp"

#include <fcntl.h>
#include <glob.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <system_error>

namespace ane::uapi {
namespace {

int failure_count() {
  const auto* result = testing::UnitTest::GetInstance()->current_test_info()->result();
  return result->total_part_count();
}

}  // namespace

Fd::Fd(const std::string& path, int flags)
    : fd_(checked(open(path.c_str(), flags | O_CLOEXEC, 0644), "open " + path)) {}

Fd& Fd::operator=(Fd&& other) noexcept {
  std::swap(fd_, other.fd_);
  return *this;
}

void Fd::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

int Fd::ioctl(unsigned long request, void* argument) const {
  return ::ioctl(fd_, request, argument) < 0 ? errno : 0;
}

bool Fd::readable(int timeout_ms) const {
  pollfd entry{fd_, POLLIN, 0};
  return checked(poll(&entry, 1, timeout_ms), "poll") == 1 && (entry.revents & POLLIN) != 0;
}

void skip(const std::string& reason) {
  [&] { GTEST_SKIP() << reason; }();
  // GoogleTest takes this exception to have been reported already.
  throw testing::AssertionException({testing::TestPartResult::kSkip, "", 0, ""});
}

void require_root() {
  if (geteuid() != 0) skip("needs root");
}

const std::string& soc() {
  static const std::string name = [] {
    const auto files = glob("/sys/bus/platform/devices/*.ane/of_node/compatible");
    return files.empty() ? "" : read_file(files[0]).substr(std::strlen("apple,"), 5);
  }();
  return name;
}

bool on_m2() { return soc() == "t8112" || soc().starts_with("t602"); }

void require_m1(const std::string& reason) {
  if (on_m2()) skip("on the M2 family " + reason);
}

void require_m2() {
  if (!on_m2()) skip("needs the M2 family");
}

void check(int error, const std::string& what) {
  if (error != 0) throw std::system_error(error, std::generic_category(), what);
}

int checked(long result, const std::string& what) {
  check(result < 0 ? errno : 0, what);
  return static_cast<int>(result);
}

std::int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 * kMillisecond + time.tv_nsec;
}

std::int64_t deadline() { return now() + 30'000 * kMillisecond; }

void sleep_ms(int milliseconds) { usleep(milliseconds * 1000); }

bool eventually(const std::function<bool()>& condition) {
  for (const auto end = deadline(); now() < end; sleep_ms(5)) {
    if (condition()) return true;
  }
  return condition();
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<std::string> glob(const std::string& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::string read_file(const std::string& path) {
  const Fd file(path, O_RDONLY);
  std::string text;
  std::array<char, kPage> chunk;
  while (const int size = checked(read(file.get(), chunk.data(), chunk.size()), "read " + path)) {
    text.append(chunk.data(), size);
  }
  return text;
}

std::string read_line(const std::string& path) {
  const std::string text = read_file(path);
  return text.substr(0, text.find('\n'));
}

int try_write(const std::string& path, const std::string& text) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  return file.get() < 0 || write(file.get(), text.data(), text.size()) < 0 ? errno : 0;
}

void write_file(const std::string& path, const std::string& text) {
  check(try_write(path, text), "write '" + text + "' to " + path);
}

std::int64_t value_of(const std::string& text, const std::string& key) {
  for (const char* separator : {":", " "}) {
    const auto at = ("\n" + text).find("\n" + key + separator);
    if (at == std::string::npos) continue;
    char* end = nullptr;
    const std::int64_t value = std::strtoll(&text[at + key.size() + 1], &end, 10);
    const std::string_view unit(end);
    if (unit.starts_with(" KiB") || unit.starts_with(" kB")) return value << 10;
    return unit.starts_with(" MiB") ? value << 20 : value;
  }
  throw std::runtime_error("no '" + key + "' in:\n" + text);
}

std::size_t count_of(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

Cleanup::~Cleanup() {
  try {
    action_();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "while cleaning up: " << error.what();
  }
}

Cleanup set_file(const std::string& path, const std::string& value) {
  require_root();
  const std::string old = read_line(path);
  write_file(path, value);
  return Cleanup([path, old] { write_file(path, old); });
}

Child::Child(const std::function<void()>& body) {
  std::fflush(nullptr);
  pid_ = checked(fork(), "fork");
  if (pid_ != 0) return;
  const int inherited = failure_count();
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "in a child: " << error.what();
  }
  std::fflush(nullptr);
  _exit(failure_count() == inherited ? 0 : 1);
}

bool Child::join() {
  int status = -1;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status == 0;
}

bool Child::kill() {
  if (pid_ == 0) return true;
  int status = -1;
  ::kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

std::string output_of(const std::vector<std::string>& command, bool succeeds) {
  const Fd output(checked(memfd_create("output", 0), "memfd_create"));
  Child child([&] {
    std::vector<char*> words;
    words.reserve(command.size() + 1);
    for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
    words.push_back(nullptr);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.get(), stream);
    checked(execvp(words[0], words.data()), "exec " + command[0]);
  });
  const bool succeeded = child.join();
  std::string text = read_file("/proc/self/fd/" + std::to_string(output.get()));
  EXPECT_EQ(succeeded, succeeds) << text;
  return text;
}

void drop_privileges() {
  if (geteuid() != 0) return;
  checked(setresgid(kNobody, kNobody, kNobody), "setresgid");
  checked(setresuid(kNobody, kNobody, kNobody), "setresuid");
}

void as_user(const std::function<void()>& body) {
  Child child([&] {
    drop_privileges();
    body();
  });
  EXPECT_TRUE(child.join());
}

}  // namespace ane::uapi
