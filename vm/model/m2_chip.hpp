// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "vm/model/dart.hpp"
#include "vm/model/firmware_memory.hpp"
#include "vm/model/power.hpp"

namespace ane::vm {

// Offsets in the staged image of macOS 13.5.
struct ImageLayout {
  static constexpr std::uint64_t kFootprint = 0x500000, kBufferSize = 0x700000;

  std::uint32_t data, stack_guard, chip_records, tunables;
};

// What differs between the chips of the M2 family.
struct M2Chip {
  bool t8112() const { return id == 0x8112; }

  std::string_view name;
  std::uint32_t id, revision, revision_key;
  unsigned tunables_column;
  Address engine, power_manager, gates, firmware_power_page;
  std::uint64_t power_manager_size;
  std::uint32_t engine_power_words;
  std::vector<DomainSpec> domains;
  std::uint64_t reset_vector;
  DartKind dart;
  ImageLayout image;
};

// Null unless `soc` is of the M2 family.
const M2Chip* find_m2_chip(std::string_view soc);

// Throws Halt unless a fresh image, with every patch of the boot loader's, is mapped at `entry`.
// Then marks it as used.
void start_image(const M2Chip& chip, FirmwareMemory& memory, Address entry);

}  // namespace ane::vm
