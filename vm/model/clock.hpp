// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>

#include "vm/model/context.hpp"

namespace ane::vm {

// The T6001's clock control: the engine's `dvfs` window, and the `ptd` window through which the
// power-management coprocessor is asked. One order of steps has been shown to work, and any other
// is a violation.
class ClockControl {
 public:
  explicit ClockControl(Context& context) : context_(context) {}

  std::uint32_t read_dvfs(std::uint32_t offset) const;
  void write_dvfs(std::uint32_t offset, std::uint32_t value);
  std::uint64_t read_ptd(std::uint32_t offset);
  void write_ptd(std::uint32_t offset, std::uint64_t value);
  static std::string dvfs_name(std::uint32_t offset);
  static std::string ptd_name(std::uint32_t offset);

  // Throws unless the clock has been given back.
  void check_released() const;
  unsigned level() const { return level_; }

 private:
  void switch_control(std::uint32_t value);
  void command(std::uint32_t value);
  void request(std::uint64_t value);
  void check_pause() const;

  Context& context_;
  bool control_on_ = false;
  bool settled_ = false;  // the command 0 to 0 has followed the last change
  bool requested_ = false;
  bool acknowledgement_seen_ = false;
  unsigned commanded_ = 0, level_ = 0;
  std::uint32_t last_command_ = 0;
  Nanoseconds step_time_ = 0, request_time_ = 0;
};

}  // namespace ane::vm
