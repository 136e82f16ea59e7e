// SPDX-License-Identifier: MIT
#include "vm/model/dart.hpp"

#include <fmt/core.h>

#include <cstring>

#include "vm/model/violation.hpp"

namespace ane::vm {
namespace {

enum Register : std::uint32_t {
  kParams1 = 0x00,
  kParams2 = 0x04,
  kCommand = 0x20,
  kSelect = 0x34,
  kError = Dart::kErrorRegister,
  kErrorLow = 0x50,
  kErrorHigh = 0x54,
  kConfig = 0x60,
  kStreamEnable = 0xfc,
  kControls = 0x100,
  kControlsEnd = 0x140,
  kTableBases = 0x200,
  kTableBasesEnd = 0x300,
};

enum Cause : std::uint32_t {
  kNoTable = 1U << 0,
  kNoSecondLevel = 1U << 1,
  kNoPage = 1U << 2,
  kWriteDenied = 1U << 3,
  kReadDenied = 1U << 4,
  kWasWrite = 1U << 10,
  kFilterMiss = 1U << 11,
  kFaultFlag = 1U << 31,
};

constexpr unsigned kPageShift = 14, kIndexBits = 11;
constexpr std::uint32_t kInvalidate = 1U << 20, kBypass = 1U << 8, kTableValid = 1U << 31;
constexpr std::uint64_t kEntryValid = 1;
constexpr std::uint64_t kWindowEnd = 0xe000'0000;

}  // namespace

std::uint32_t* Dart::plain_register(std::uint32_t offset) {
  if (offset == kSelect) return &state_.selected;
  if (offset == kStreamEnable) return &state_.enabled;
  if (offset >= kControls && offset < kControlsEnd) {
    return &state_.controls[(offset - kControls) / 4];
  }
  if (offset >= kTableBases && offset < kTableBasesEnd) {
    return &state_.table_bases[(offset - kTableBases) / 4];
  }
  throw unknown_register();
}

std::uint32_t Dart::read(std::uint32_t offset) {
  switch (offset) {
    case kParams1:
      return kPageShift << 24;
    case kParams2:
      return 1;  // bypass is supported
    case kCommand:
    case kConfig:
      return 0;
    case kError:
      return state_.error;
    case kErrorLow:
      return static_cast<std::uint32_t>(state_.error_address);
    case kErrorHigh:
      return state_.error_address >> 32;
    default:
      return *plain_register(offset);
  }
}

void Dart::write(std::uint32_t offset, std::uint32_t value) {
  if (offset == kError) {
    state_.error &= ~value;
  } else if (offset != kCommand) {
    *plain_register(offset) = value;
  } else if ((value & kInvalidate) != 0 && (state_.selected & 1) != 0) {
    state_.tlb.clear();
    ++context_.counters.invalidations;
  }
}

std::string Dart::register_name(std::uint32_t offset) {
  static constexpr std::pair<Register, const char*> kNames[] = {
      {kParams1, "PARAMS1"},         {kParams2, "PARAMS2"}, {kCommand, "COMMAND"},
      {kSelect, "STREAM_SELECT"},    {kError, "ERROR"},     {kErrorLow, "ERROR_ADDR_LO"},
      {kErrorHigh, "ERROR_ADDR_HI"}, {kConfig, "CONFIG"},   {kStreamEnable, "STREAM_ENABLE"}};
  for (const auto& [known, name] : kNames) {
    if (known == offset) return name;
  }
  if (!is_stream_register(offset)) return fmt::format("{:#x}", offset);
  if (offset < kControlsEnd) return fmt::format("CONTROL[{}]", (offset - kControls) / 4);
  const std::uint32_t index = (offset - kTableBases) / 4;
  return fmt::format("TABLE_BASE[{}][{}]", index / kTablesPerStream, index % kTablesPerStream);
}

bool Dart::is_stream_register(std::uint32_t offset) {
  return (offset >= kStreamEnable && offset < kControlsEnd) ||
         (offset >= kTableBases && offset < kTableBasesEnd);
}

bool Dart::faulted() const { return (state_.error & kFaultFlag) != 0; }

std::uint8_t* Dart::ram(Address address, std::uint64_t size) {
  if (std::uint8_t* memory = context_.host.ram(address, size)) return memory;
  throw Violation("dma-outside-memory",
                  fmt::format("DART {} was led to {:#x}, which is not memory", index_, address));
}

std::uint64_t Dart::table_entry(Address table, std::uint64_t index) {
  std::uint64_t entry = 0;
  std::memcpy(&entry, ram(table + index % (1U << kIndexBits) * sizeof entry, sizeof entry),
              sizeof entry);
  return entry;
}

Address Dart::target(std::uint64_t entry) const {
  return format_ == PageTableFormat::kT8103 ? entry & 0xf'ffff'c000 : (entry & 0x3f'ffff'fc00) << 4;
}

Dart::Walk Dart::walk(std::uint64_t address) {
  std::uint32_t base = table_base();
  if (!context_.controls.switches_ignored) {
    state_.first_table_base.reset();
  } else if ((base & kTableValid) != 0) {
    base = state_.first_table_base.value_or(base);
    state_.first_table_base = base;
  }
  if ((base & kTableValid) == 0) return {.cause = kNoTable};
  const std::uint64_t first =
      table_entry(Address{base & ~kTableValid} << 12, address >> (kPageShift + kIndexBits));
  if ((first & kEntryValid) == 0) return {.cause = kNoSecondLevel};
  const std::uint64_t second = table_entry(target(first), address >> kPageShift);
  if ((second & kEntryValid) == 0) return {.cause = kNoPage};
  return {.entry = second};
}

std::uint8_t* Dart::page(std::uint64_t address, bool write) {
  const std::uint32_t control = (state_.enabled & 1) != 0 ? state_.controls[0] : 0;
  if (address >= kWindowEnd) fault(kFilterMiss, address, write);
  if ((control & kBypass) != 0) return ram(address & ~(kPageSize - 1), kPageSize);
  if ((control & kTranslate) == 0) fault(kNoTable, address, write);

  const Walk now = walk(address);
  const auto cached = state_.tlb.find(address / kPageSize);
  if (cached != state_.tlb.end() && cached->second != now.entry) {
    throw Violation("stale-translation",
                    fmt::format("the mapping of device address {:#x} changed, but DART {} was not "
                                "invalidated and still sends it to {:#x}",
                                address, index_, target(cached->second)));
  }
  if (now.cause != 0) fault(now.cause, address, write);
  const unsigned no_write_bit = format_ == PageTableFormat::kT8103 ? 7 : 2;
  if ((now.entry >> (write ? no_write_bit : no_write_bit + 1) & 1) != 0) {
    fault(write ? kWriteDenied : kReadDenied, address, write);
  }
  state_.tlb[address / kPageSize] = now.entry;
  return ram(target(now.entry), kPageSize);
}

void Dart::inject_fault(std::uint64_t address, bool write) { fault(kNoPage, address, write); }

void Dart::fault(std::uint32_t cause, std::uint64_t address, bool write) {
  if (!faulted()) {
    state_.error = kFaultFlag | cause | (write ? kWasWrite : 0U);
    state_.error_address = address;
    context_.note(fmt::format("# DART{} faults at {:#x}: {:#x}", index_, address, state_.error));
  }
  throw DartFault{};
}

}  // namespace ane::vm
