// SPDX-License-Identifier: MIT
#pragma once

#include <gtest/gtest.h>

#include <ane/runtime.hpp>
#include <functional>
#include <string>
#include <vector>

#include "tests/runtime/programs.hpp"
#include "tests/support/samples.hpp"

// These tests use only the public interface, on the device that $ANE_DEVICE names.
namespace ane::test {

using Values = std::vector<float>;

class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  ~Fd() { reset(); }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;

  int get() const { return fd_; }
  void reset(int fd = -1);
  bool readable(int timeout_ms = 0) const;

 private:
  int fd_;
};

// A fence that the test signals: a sw_sync timeline, or else one as the emulator exports them.
class Gate {
 public:
  explicit Gate(const Device& device);

  bool available() const { return fence_.get() >= 0; }
  int fence() const { return fence_.get(); }
  void open();
  void fail() { control_.reset(); }

 private:
  Fd control_, fence_;
  bool timeline_ = false;
};

#define ANE_GATE(name) \
  Gate name(device);   \
  if (!(name).available()) GTEST_SKIP() << "needs sw_sync in debugfs"

Program load(const Device& device, const format::Program& source, std::uint32_t flags = 0);
// Whole numbers from `first`, as many as add_program() takes. Their sums are exact.
Values ramp(float first, float step = 1);
// Passes if `action` throws that status, with a message that holds `text`.
testing::AssertionResult fails(ane_status status, const std::string& text,
                               const std::function<void()>& action);
// Calls of operator new so far, on any thread.
std::uint64_t allocation_count();

class Runtime : public testing::Test {
 protected:
  bool on_emulator() const { return device.name() == "emulator"; }
  // Adds ramp(first) and ones.
  Request adder(float first = 0);
  // Adds ones to the result of `producer`.
  Request follower(Request& producer);

  Device device;
  Program program = load(device, add_program());
  Procedure add = program.procedure();
  Port a = add.input("a"), b = add.input("b"), sum = add.output("sum");
};

}  // namespace ane::test
