// SPDX-License-Identifier: MIT
#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "vm/model/controls.hpp"
#include "vm/model/host.hpp"

namespace ane::vm {

struct Counters {
  std::uint64_t jobs_started = 0, jobs_finished = 0, jobs_hung = 0, jobs_faulted = 0;
  std::uint64_t injections_fired = 0, power_offs = 0, invalidations = 0, table_switches = 0;
  std::uint64_t engine_accesses = 0, dart_accesses = 0, power_accesses = 0, clock_accesses = 0;
  std::uint64_t fault_races = 0;
  Nanoseconds busy = 0;
};

// What every part of the model shares.
struct Context {
  explicit Context(Host& machine) : host(machine) {}

  // Adds a line to the register trace, if there is one.
  void note(std::string_view text);

  Host& host;
  Controls controls;
  Counters counters;
  std::FILE* trace = nullptr;
  // The code that may write power words, as ranges of addresses.
  std::vector<std::pair<Address, Address>> domain_driver;
  // Who started the last job, to blame for what it does later.
  std::vector<Address> job_starter;
  std::string hang_reason;
};

}  // namespace ane::vm
