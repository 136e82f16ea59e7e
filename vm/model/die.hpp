// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "vm/model/host.hpp"

namespace ane::vm {

struct Access {
  Address address = 0;
  unsigned size = 4;
  bool write = false;
  std::uint64_t value = 0;  // to write, or as read
};

struct DieStatus {
  std::vector<std::pair<std::string, bool>> domains;
  bool busy = false;
  unsigned clock_level = 0;
  bool firmware_running = false;
  std::size_t programs_loaded = 0;
};

// One engine with its DARTs and power domains. Each generation implements this.
// access() and advance() throw Violation.
class Die {
 public:
  virtual ~Die() = default;

  virtual bool owns(Address address) const = 0;
  virtual std::string register_name(Address address) const = 0;
  virtual void access(Access& access) = 0;
  // Does whatever has become due, and brings the interrupt lines up to date.
  virtual void advance() = 0;
  virtual Nanoseconds next_deadline() const = 0;
  virtual DieStatus status() const = 0;
};

}  // namespace ane::vm
