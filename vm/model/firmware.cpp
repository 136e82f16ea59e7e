// SPDX-License-Identifier: MIT
#include "vm/model/firmware.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace ane::vm {
namespace {

// Wire ids. The driver has its own list on purpose: one slip must not pass on both sides.
enum Id : std::uint16_t {
  kStart = 0x00,
  kStop = 0x01,
  kReset = 0x02,
  kConfigGet = 0x03,
  kPrintEnable = 0x04,
  kBuildInfo = 0x06,
  kPowerDown = 0x0b,
  kSetPmuBase = 0x0c,
  kBoot = 0x10,
  kPing = 0x11,
  kPowerDeviceOn = 0x13,
  kPowerDeviceOff = 0x14,
  kPropertyWrite = 0x1f,
  kTraceEnable = 0x21,
  kResourceInfoGet = 0x22,
  kStatsBufferSizeGet = 0x23,
  kSuspend = 0x24,
  kDsidSet = 0x25,
  kMcacheSizeGet = 0x26,
  kSecureModeStart = 0x27,
  kSecureModeStop = 0x28,
  kSetPmuBase2 = 0x29,
  kEndpointSet2 = 0x2a,
  kEndpointUnset2 = 0x2b,
  kSetDynamicPowergate = 0x2d,
  kDefaultSettingSet = 0x2e,
  kCpuLoadGet = 0x2f,
  kLoadProgram = 0x200,
  kUnloadProgram = 0x201,
  kCreateProcess = 0x202,
  kTerminateProcess = 0x203,
  kProcedureCall = 0x204,
  kLoadAfpp = 0x205,
  kUnloadAfpp = 0x206,
};

struct Known {
  Id id;
  const char* name;
  std::size_t length = 0;  // 0 if it varies, or is not known
  std::size_t long_form = length;
};

constexpr Known kKnown[] = {
    {kStart, "START", 0xc},
    {kStop, "STOP", 0xc},
    {kReset, "RESET", 8},
    {kConfigGet, "CONFIG_GET", 0x10},
    {kPrintEnable, "PRINT_ENABLE", 0xc},
    {kBuildInfo, "BUILDINFO", 8},
    {kPowerDown, "POWER_DOWN", 8},
    {kSetPmuBase, "SET_SNE_PMU_BASE"},
    {kBoot, "BOOT", 8},
    {kPing, "PING", 8},
    {kPowerDeviceOn, "POWER_DEVICE_ON"},
    {kPowerDeviceOff, "POWER_DEVICE_OFF"},
    {kPropertyWrite, "CH_PROPERTY_WRITE", 0x14},
    {kTraceEnable, "TRACE_ENABLE", 0xc},
    {kResourceInfoGet, "RESOURCE_INFO_GET", 0x64},
    {kStatsBufferSizeGet, "STATS_BUFFER_SIZE_GET", 0x10, 0x28},
    {kSuspend, "SUSPEND", 8},
    {kDsidSet, "DSID_SET", 0xc},
    {kMcacheSizeGet, "MCACHE_SIZE_GET", 0xc},
    {kSecureModeStart, "SECURE_MODE_START"},
    {kSecureModeStop, "SECURE_MODE_STOP"},
    {kSetPmuBase2, "SET_SNE_PMU_BASE2", 0x10},
    {kEndpointSet2, "IPC_ENDPOINT_SET2"},
    {kEndpointUnset2, "IPC_ENDPOINT_UNSET2"},
    {kSetDynamicPowergate, "SET_DYNAMIC_POWERGATE", 0xc},
    {kDefaultSettingSet, "ANE_DEFAULT_SETTING_SET"},
    {kCpuLoadGet, "CPU_LOAD_GET", 0xc},
    {kLoadProgram, "LOAD_PROGRAM", 0x1c0},
    {kUnloadProgram, "UNLOAD_PROGRAM", 0xc},
    {kCreateProcess, "CREATE_PROCESS", 0x10},
    {kTerminateProcess, "TERMINATE_PROCESS", 0x10},
    {kProcedureCall, "PROCEDURE_CALL"},
    {kLoadAfpp, "LOAD_AFPP"},
    {kUnloadAfpp, "UNLOAD_AFPP"},
};

constexpr std::uint64_t kHeaderSize = 8, kLongestCommand = 0x1b88;
constexpr std::uint32_t kNoId = 0xffff'ffff;
constexpr std::size_t kMaxPrograms = 256, kMaxProgramsOnT8112 = 8, kMaxProcesses = 0x1f0;
constexpr std::size_t kMaxCallsOfProcess = 32, kProcessesInPool = 8;
constexpr std::uint32_t kProcessPoolTag = 0x45585050, kLogCallsProperty = 0xa1;
constexpr std::uint64_t kProcessPoolSize = 2 << 20;
constexpr Nanoseconds kWakeTime = 10 * kMicrosecond, kTimeToIdle = 300 * kMicrosecond;
// Only the number of these is on record.
constexpr std::uint64_t kStartUpBlocks[] = {
    Rings::kLogSize, Rings::kEventsSize, 0x4000, 0x8000, 0x4000, 0x10000, 0x4000, 0x20000, 0x80000};
constexpr std::uint32_t kResources[] = {0xf0, 0x1f0, 0x20, 0x20, 0x80, 0x10, 1};
constexpr std::string_view kBanner = "the virtual Mac's model of the firmware of macOS 13.5";

const Known* find_known(std::uint16_t id) {
  const Known* found = std::find_if(std::begin(kKnown), std::end(kKnown),
                                    [id](const Known& known) { return known.id == id; });
  return found != std::end(kKnown) ? found : nullptr;
}

std::string command_name(std::uint16_t id) {
  const Known* known = find_known(id);
  return known != nullptr ? known->name : fmt::format("command {:#x}", id);
}

std::uint16_t id_in(const Bytes& command) { return command[4] | command[5] << 8; }

template <typename Map>
std::uint32_t lowest_free_id(const Map& used) {
  std::uint32_t id = 0;
  while (used.contains(id)) ++id;
  return id;
}

}  // namespace

Firmware::Firmware(Context& context, const M2Chip& chip, Cores& cores, FirmwareMemory& memory,
                   Address ipc_area)
    : context_(context),
      chip_(chip),
      memory_(memory),
      rings_(context, memory, ipc_area),
      calls_(context, cores, memory, rings_) {}

void Firmware::ring(std::uint32_t bits) {
  if (powered_down()) return;
  rings_.ring(bits);
  if ((bits >> Rings::kIo & 1) == 0 || awake_ || wake_ != kNever) return;
  wake_ = context_.host.now() + (context_.controls.duration == 0 ? 0 : kWakeTime);
}

void Firmware::advance() {
  if (powered_down()) return;
  if (context_.host.now() >= wake_) {
    wake_ = kNever;
    awake_ = true;
  }
  // It holds a lock while it waits for an answer on SHAREDMALLOC.
  while (awake_ && listening_ && !rings_.waiting()) {
    if (!command_) {
      awake_ = take_command();
    } else if (carry_out(*command_)) {
      command_.reset();
    }
  }
  if (powered_down()) return;
  rings_.send_due_free();
  calls_.advance();
}

Nanoseconds Firmware::next_deadline() const {
  if (powered_down()) return kNever;
  return std::min({wake_, rings_.next_deadline(), calls_.next_deadline()});
}

bool Firmware::can_stop() const { return context_.host.now() >= idle_from_.value_or(kNever); }

void Firmware::stop_listening(const std::string& reason) {
  listening_ = false;
  context_.hang_reason = reason;
  context_.note("# the firmware takes no more commands: " + reason);
}

void Firmware::report_halt(const std::string& reason) {
  calls_.hang(reason);
  try {
    rings_.log("assertion failed: " + reason);
  } catch (const Halt&) {
    context_.note("# the firmware cannot reach its log");
  }
}

// False if there is nothing to do before the next wake-up.
bool Firmware::take_command() {
  const std::optional<Rings::Range> range = rings_.next_command();
  if (!range) return false;
  if (range->size < kHeaderSize || range->size > kLongestCommand) {
    throw Halt{fmt::format("a command cannot be {:#x} bytes long", range->size)};
  }
  if (range->address >= FirmwareMemory::kProvenEnd) throw Halt{"a command lies above 4 GiB"};
  const std::uint16_t id = id_in(memory_.read(range->address, kHeaderSize));
  ++context_.counters.commands;
  context_.note(fmt::format("# the firmware takes {}", command_name(id)));
  memory_.hold(range->address, range->size, "an unanswered command");
  command_ = Command{*range};
  const std::optional<ReplyInjection> injection = context_.controls.take_reply_injection(id);
  if (!injection) return true;
  ++context_.counters.injections_fired;
  if (injection->delay == kNever) {
    stop_listening("injected");
  } else {
    wake_ = context_.host.now() + injection->delay;
  }
  return false;
}

bool Firmware::start_up() {
  while (start_up_blocks_.size() < std::size(kStartUpBlocks)) {
    const std::size_t index = start_up_blocks_.size();
    const std::optional<Rings::Range> block = rings_.allocate(kStartUpBlocks[index], index % 2);
    if (!block) return false;
    start_up_blocks_.push_back(block->address);
    if (index != 1) continue;
    rings_.set_buffers(start_up_blocks_[0], start_up_blocks_[1]);
    rings_.log(kBanner);
  }
  return true;
}

// False while it waits for memory.
bool Firmware::carry_out(Command& command) {
  constexpr std::size_t kStatus = 6;
  if (!start_up()) return false;
  const Rings::Range range = command.range;
  Bytes reply = memory_.read(range.address, range.size);
  const std::uint16_t id = id_in(reply);
  Fields fields(command_name(id), reply);
  put<std::uint16_t>(reply, kStatus, 0);
  memory_.write(range.address + kStatus, std::span(reply).subspan(kStatus, 2));
  fields.expect32(0, 0);
  fields.u32(4);
  const Known* known = find_known(id);
  if (known != nullptr && known->length != 0 && range.size != known->long_form) {
    fields.expect_size(known->length);
  }
  const Outcome outcome = dispatch(id, command, fields, reply);
  if (outcome != Outcome::kAnswer) return outcome == Outcome::kNoAnswer;
  memory_.write(range.address, reply);
  memory_.release(range.address, range.size);
  const bool lies = command.injection && command.injection->kind == Injection::Kind::kCorruptReply;
  rings_.answer_command(lies ? Rings::Range{range.address ^ 0x10'0000, range.size + 0x30} : range);
  return true;
}

Firmware::Outcome Firmware::dispatch(std::uint16_t id, Command& command, Fields& fields,
                                     Bytes& reply) {
  switch (id) {
    case kLoadProgram:
      return load_program(fields, reply);
    case kCreateProcess:
      return create_process(fields, reply);
    case kProcedureCall:
      return call(command, fields);
    case kTerminateProcess:
      terminate_process(fields);
      return Outcome::kAnswer;
    case kUnloadProgram:
      unload_program(fields);
      return Outcome::kAnswer;
    case kPowerDown:
    case kSuspend:
      listening_ = false;
      idle_from_ = calls_.busy() ? kNever : context_.host.now() + kTimeToIdle;
      return Outcome::kNoAnswer;
    default:
      control(id, fields, reply);
      return Outcome::kAnswer;
  }
}

// An id that is not here is acknowledged, and does nothing.
void Firmware::control(std::uint16_t id, Fields& fields, Bytes& reply) {
  switch (id) {
    case kStop:
    case kReset:
    case kSetPmuBase:
    case kSetPmuBase2:
    case kDefaultSettingSet:
      return fields.require(false, "it has never completed under Linux");
    case kConfigGet:
      return put<std::uint32_t>(reply, 8, 24'000'000);
    case kPrintEnable:
      return put(reply, 8, std::exchange(printing_, fields.u32(8)));
    case kBuildInfo:
      return rings_.log(kBanner);
    case kPowerDeviceOn:
    case kPowerDeviceOff:
      return rings_.log(command_name(id));
    case kPropertyWrite: {
      const std::uint32_t property = fields.u32(0xc), value = fields.u32(0x10);
      if (property == kLogCallsProperty) logs_calls_ = value != 0;
      return rings_.log(fmt::format("property {:#x} is now {:#x}", property, value));
    }
    case kTraceEnable:
      return calls_.set_tracing(fields.u32(8) != 0);
    case kResourceInfoGet:
      for (std::size_t index = 0; index < std::size(kResources); ++index) {
        put(reply, 8 + 4 * index, kResources[index]);
      }
      return;
    case kDsidSet:
      return fields.require(programs_.empty(), "a program is loaded");
    case kMcacheSizeGet:
      return put<std::uint32_t>(reply, 8, 0x30'0000);
    case kSecureModeStart:
      return fields.require(!std::exchange(secure_, true), "secure mode has started already");
    case kSecureModeStop:
      return fields.require(std::exchange(secure_, false), "secure mode has not started");
    case kEndpointSet2:
      return fields.require(!std::exchange(endpoint_set_, true), "it was sent before");
    case kLoadAfpp:
      return fields.require(!std::exchange(afpp_loaded_, true), "it was sent before");
    default:
      return;
  }
}

Firmware::Outcome Firmware::load_program(Fields& fields, Bytes& reply) {
  constexpr std::size_t kProgramId = 0x1b8;
  fields.expect32(kProgramId, kNoId);
  fields.require(!chip_.t8112() || programs_.size() < kMaxProgramsOnT8112,
                 "a ninth program has hung a T8112");
  if (programs_.size() == kMaxPrograms) return Outcome::kAnswer;
  const std::optional<Rings::Range> block = rings_.allocate(Dart::kPageSize, 1);
  if (!block) return Outcome::kWait;
  LoadedProgram program(fields, memory_);
  fields.expect_rest_zero();
  for (const auto& [address, size] : program.sections()) {
    memory_.hold(address, size, "a section of a loaded program");
  }
  const std::uint32_t id = lowest_free_id(programs_);
  programs_.emplace(id, Program{std::move(program), *block});
  put(reply, kProgramId, id);
  return Outcome::kAnswer;
}

std::uint32_t Firmware::read_program_id(Fields& fields) const {
  const std::uint32_t id = fields.u32(8);
  fields.require(programs_.contains(id), "there is no such program");
  return id;
}

std::uint32_t Firmware::read_process_id(Fields& fields, std::uint32_t program_id) const {
  const std::uint32_t id = fields.u32(0xc);
  fields.require(processes_.contains(id) && processes_.at(id) == program_id,
                 "the program has no such process");
  return id;
}

void Firmware::unload_program(Fields& fields) {
  const std::uint32_t id = read_program_id(fields);
  for (const auto& process : processes_) {
    fields.require(process.second != id, "the program still has a process");
  }
  const Program& program = programs_.at(id);
  program.sections.check_unchanged(memory_);
  for (const auto& [address, size] : program.sections.sections()) memory_.release(address, size);
  rings_.free_later(program.block);
  programs_.erase(id);
}

// Nobody knows whether the pools ever come back, so here they do not.
Firmware::Outcome Firmware::create_process(Fields& fields, Bytes& reply) {
  const std::uint32_t program_id = read_program_id(fields);
  fields.expect32(0xc, kNoId);
  if (processes_.size() == kMaxProcesses) return Outcome::kAnswer;
  if (processes_.size() == process_pools_ * kProcessesInPool) {
    if (!rings_.allocate(kProcessPoolSize, kProcessPoolTag)) return Outcome::kWait;
    ++process_pools_;
  }
  const std::uint32_t id = lowest_free_id(processes_);
  processes_[id] = program_id;
  put(reply, 0xc, id);
  return Outcome::kAnswer;
}

void Firmware::terminate_process(Fields& fields) {
  const std::uint32_t id = read_process_id(fields, read_program_id(fields));
  fields.require(calls_.outstanding(id) == 0, "a call of the process has not finished");
  processes_.erase(id);
}

Firmware::Outcome Firmware::call(Command& command, Fields& fields) {
  Call call{.program_id = read_program_id(fields)};
  call.process_id = read_process_id(fields, call.program_id);
  call.program = &programs_.at(call.program_id).sections;
  const std::uint32_t priority = fields.u32(0x18);
  fields.require(priority >= 2 && priority <= 7, "its priority must be 2 to 7");
  call.cookie = fields.u64(0x20);
  call.buffers = call.program->read_buffers(fields);
  fields.expect_rest_zero();
  fields.require(calls_.outstanding(call.process_id) < kMaxCallsOfProcess,
                 "the process has 32 calls already");
  call.program->check_unchanged(memory_);

  if (!command.injection) {
    command.injection =
        context_.controls.take_injection(call.program->task_count()).value_or(Injection{});
    if (command.injection->kind != Injection::Kind::kPass) ++context_.counters.injections_fired;
  }
  call.injection = *command.injection;
  if (call.injection.kind == Injection::Kind::kCorruptRequest && !rings_.allocate(0xffff'c000, 0)) {
    return Outcome::kWait;
  }
  if (logs_calls_) {
    rings_.log(fmt::format("call of program {}, process {}", call.program_id, call.process_id));
  }
  calls_.push(std::move(call));
  return Outcome::kAnswer;
}

}  // namespace ane::vm
