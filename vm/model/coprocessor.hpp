// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "vm/model/die.hpp"
#include "vm/model/firmware.hpp"

namespace ane::vm {

// The engine's coprocessor from one power-up to the next power-off: its registers, and the
// handshake that starts its firmware. Calls throw Violation.
class Coprocessor {
 public:
  static constexpr std::uint32_t kResetVector = 0x105'0000;  // the one register of 64 bits

  // Unless `obstacle` is empty, it is the reason why the core will not start.
  Coprocessor(Context& context, const M2Chip& chip, Cores& cores, std::string obstacle)
      : context_(context), chip_(chip), cores_(cores), obstacle_(std::move(obstacle)) {}

  // Offsets are in the engine's window.
  std::uint64_t read(std::uint32_t offset);
  void write(std::uint32_t offset, std::uint32_t value);
  static std::string register_name(std::uint32_t offset);

  void advance();
  Nanoseconds next_deadline() const;
  bool interrupting() { return pending() != 0; }
  void check_still_mapped() const;
  void describe(DieStatus& status) const;

 private:
  enum class Phase {
    kReset,
    kStarting,  // RUN was set
    kReady,
    kWaking,  // the host has sent the init record
    kDone,
    kFinishing,  // the host has marked the slots idle
    kRunning,
    kHalted,
    kStopped,  // after an orderly power-down
  };

  template <typename Action>
  void run_core(const Action& action);
  std::uint32_t pending();
  std::uint32_t cpu_status() const;
  void write_control(std::uint32_t value);
  void write_scratch(unsigned index, std::uint32_t value);
  void enter(Phase phase, Nanoseconds delay);
  Address entry() const;
  void check_set_up() const;
  void start();
  void read_init_record();
  void finish_handshake();

  Context& context_;
  const M2Chip& chip_;
  Cores& cores_;
  std::string obstacle_;
  Phase phase_ = Phase::kReset;
  Nanoseconds due_ = kNever;
  std::map<std::uint32_t, std::uint32_t> bridge_;
  std::array<std::uint32_t, 8> scratch_{};
  bool pulsed_ = false, naps_ = false;
  std::unique_ptr<FirmwareMemory> memory_;
  std::unique_ptr<Firmware> firmware_;
};

}  // namespace ane::vm
