// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "vm/model/calls.hpp"
#include "vm/model/m2_chip.hpp"

namespace ane::vm {

// What the firmware of macOS 13.5 does with commands, for the length of one boot.
// Calls throw Halt or Violation.
class Firmware {
 public:
  Firmware(Context& context, const M2Chip& chip, Cores& cores, FirmwareMemory& memory,
           Address ipc_area);

  Rings& rings() { return rings_; }
  void ring(std::uint32_t bits);
  void advance();
  Nanoseconds next_deadline() const;

  // No command is taken from now on.
  void stop_listening(const std::string& reason);
  // After a Halt. Throws nothing.
  void report_halt(const std::string& reason);

  bool powered_down() const { return idle_from_.has_value(); }
  // Only then does clearing RUN stop the core.
  bool can_stop() const;
  bool busy() const { return calls_.busy(); }
  std::size_t programs_loaded() const { return programs_.size(); }

 private:
  struct Command {
    Rings::Range range;
    std::optional<Injection> injection{};  // of a call, once it has been taken
  };
  struct Program {
    LoadedProgram sections;
    Rings::Range block;
  };
  // A handler that waits for memory is run again from its start once the host has answered.
  enum class Outcome { kAnswer, kWait, kNoAnswer };

  bool take_command();
  bool start_up();
  bool carry_out(Command& command);
  Outcome dispatch(std::uint16_t id, Command& command, Fields& fields, Bytes& reply);
  void control(std::uint16_t id, Fields& fields, Bytes& reply);
  Outcome load_program(Fields& fields, Bytes& reply);
  void unload_program(Fields& fields);
  Outcome create_process(Fields& fields, Bytes& reply);
  void terminate_process(Fields& fields);
  Outcome call(Command& command, Fields& fields);
  std::uint32_t read_program_id(Fields& fields) const;
  std::uint32_t read_process_id(Fields& fields, std::uint32_t program_id) const;

  Context& context_;
  const M2Chip& chip_;
  FirmwareMemory& memory_;
  Rings rings_;
  CallQueue calls_;

  bool listening_ = true, awake_ = false;
  Nanoseconds wake_ = kNever;
  std::optional<Nanoseconds> idle_from_;
  std::optional<Command> command_;
  std::vector<Address> start_up_blocks_;

  std::map<std::uint32_t, Program> programs_;
  std::map<std::uint32_t, std::uint32_t> processes_;  // each one's program
  std::size_t process_pools_ = 0;
  std::uint32_t printing_ = 0;
  bool logs_calls_ = false, secure_ = false, endpoint_set_ = false, afpp_loaded_ = false;
};

}  // namespace ane::vm
