// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <vector>

namespace ane::vm {

using Address = std::uint64_t;
using Nanoseconds = std::uint64_t;
inline constexpr Nanoseconds kMicrosecond = 1000;
inline constexpr Nanoseconds kNever = ~Nanoseconds{0};

// What the model needs from the machine around it. model-bridge.h documents each call.
class Host {
 public:
  virtual ~Host() = default;

  virtual std::uint8_t* ram(Address address, std::uint64_t size) = 0;
  virtual void set_irq(unsigned line, bool level) = 0;
  virtual Nanoseconds now() = 0;
  virtual void arm_timer(Nanoseconds deadline) = 0;
  virtual void hold_time(bool hold) = 0;
  virtual std::uint64_t instructions() = 0;
  virtual std::vector<Address> backtrace() = 0;
  virtual bool posted(Address address) = 0;
  virtual void power_off() = 0;
};

// The engine's timers count at 24 MHz.
constexpr std::uint64_t timer_ticks(Nanoseconds time) { return time * 3 / 125; }

// The host's computing must not count as the guest's time.
class TimeHold {
 public:
  explicit TimeHold(Host& host) : host_(host) { host_.hold_time(true); }
  ~TimeHold() { host_.hold_time(false); }
  TimeHold(const TimeHold&) = delete;
  TimeHold& operator=(const TimeHold&) = delete;

 private:
  Host& host_;
};

}  // namespace ane::vm
