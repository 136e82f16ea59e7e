// SPDX-License-Identifier: MIT
#include "vm/model/clock.hpp"

#include <fmt/core.h>

#include "vm/model/violation.hpp"

namespace ane::vm {
namespace {

constexpr std::uint32_t kControl = 0x2000, kCommand = 0xa00, kCommandTag = 0x8000'0000;
constexpr std::uint32_t kWriteSide = 0x10000;
enum Entry : std::uint32_t { kRunning = 0x001, kRequests = 0x0f8, kAcks = 0x100, kLevel = 0x10c };
constexpr std::uint64_t kEngineBit = 1U << 10, kLevelTag = 0x2000'0000'0000'0000;
// Made-up requests of other drivers, in both halves of the word.
constexpr std::uint64_t kOtherRequests = 0x0000'0100'0000'0821;
constexpr unsigned kTopLevel = 5;
constexpr Nanoseconds kShortestPause = 500 * kMicrosecond, kAckDelay = 2000 * kMicrosecond;

void require(bool condition, const char* detail) {
  if (!condition) throw Violation("clock-sequence", detail);
}

std::uint32_t entry_at(std::uint32_t offset) {
  if (offset >= kWriteSide) return (offset - kWriteSide) / 8;
  return offset % 16 == 0 ? offset / 16 : 0;
}

}  // namespace

std::uint32_t ClockControl::read_dvfs(std::uint32_t offset) const {
  if (offset == kControl) return control_on_ ? 1 : 0;
  if (offset == kCommand) return last_command_;
  throw unknown_register();
}

void ClockControl::write_dvfs(std::uint32_t offset, std::uint32_t value) {
  if (offset == kControl) return switch_control(value);
  if (offset == kCommand) return command(value);
  throw unknown_register();
}

void ClockControl::check_pause() const {
  require(context_.host.now() >= step_time_ + kShortestPause,
          "steps on the way up need about 1 ms between them");
}

void ClockControl::switch_control(std::uint32_t value) {
  require(value <= 1, "clock control takes 0 or 1");
  if (value == 1) {
    require(context_.controls.pmp != Controls::Pmp::kStopped,
            "the power-management coprocessor is not running");
    require(!control_on_, "clock control is on already");
  } else if (control_on_) {
    require(!requested_, "clock control goes off after the power request is cleared");
    require(settled_, "the command 0 to 0 comes before clock control goes off");
  }
  control_on_ = value == 1;
  settled_ = false;
}

void ClockControl::command(std::uint32_t value) {
  const unsigned from = value >> 4 & 0xf, to = value & 0xf;
  require(control_on_, "a command needs clock control on");
  require((value & ~0xffU) == kCommandTag && to <= kTopLevel, "the command is malformed");
  require(from == commanded_, "the command's old level is not the present one");
  require(commanded_ == level_, "the last command's level was not written");
  require(from == 0 || to == 0, "a change of level goes by way of 0");
  if (to != 0) {
    require(acknowledgement_seen_, "a level needs the power request to be acknowledged");
    check_pause();
  } else if (from == 0 && !requested_) {
    settled_ = true;
    step_time_ = context_.host.now();
  }
  commanded_ = to;
  last_command_ = value;
}

void ClockControl::request(std::uint64_t value) {
  require((value & ~kEngineBit) == kOtherRequests, "other drivers' power requests were changed");
  const bool wanted = (value & kEngineBit) != 0;
  if (wanted == requested_) return;
  if (wanted) {
    require(control_on_ && settled_, "the request follows clock control and the command 0 to 0");
    check_pause();
    step_time_ = request_time_ = context_.host.now();
  } else {
    require(commanded_ == 0 && level_ == 0, "the request is cleared only at level 0");
  }
  requested_ = wanted;
  acknowledgement_seen_ = settled_ = false;
}

std::uint64_t ClockControl::read_ptd(std::uint32_t offset) {
  switch (offset < kWriteSide ? entry_at(offset) : 0) {
    case kRunning:
      return context_.controls.pmp != Controls::Pmp::kStopped ? 1 : 0;
    case kRequests:
      return kOtherRequests | (requested_ ? kEngineBit : 0);
    case kAcks:
      acknowledgement_seen_ |= requested_ && context_.controls.pmp == Controls::Pmp::kRunning &&
                               context_.host.now() >= request_time_ + kAckDelay;
      return kOtherRequests | (acknowledgement_seen_ ? kEngineBit : 0);
    case kLevel:
      return kLevelTag | level_;
    default:
      throw unknown_register();
  }
}

void ClockControl::write_ptd(std::uint32_t offset, std::uint64_t value) {
  const std::uint32_t entry = offset >= kWriteSide ? entry_at(offset) : 0;
  if (entry == kRequests) return request(value);
  if (entry != kLevel) throw unknown_register();
  require(requested_, "a level is written only while the power request is set");
  require(value == (kLevelTag | commanded_), "the level is not the one last commanded");
  level_ = commanded_;
}

void ClockControl::check_released() const {
  require(!control_on_, "the engine lost power with clock control still on");
}

std::string ClockControl::dvfs_name(std::uint32_t offset) {
  if (offset == kControl) return "DVFS.CONTROL";
  return offset == kCommand ? "DVFS.COMMAND" : fmt::format("DVFS+{:#x}", offset);
}

std::string ClockControl::ptd_name(std::uint32_t offset) {
  switch (entry_at(offset)) {
    case kRunning:
      return "PTD.RUNNING";
    case kRequests:
      return "PTD.REQUESTS";
    case kAcks:
      return "PTD.ACKS";
    case kLevel:
      return "PTD.LEVEL";
    default:
      return fmt::format("PTD+{:#x}", offset);
  }
}

}  // namespace ane::vm
