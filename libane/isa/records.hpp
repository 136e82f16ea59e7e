// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "libane/isa/machine.hpp"

// The words that frame a descriptor: its header, and the first word of each record.
namespace ane::isa {

inline constexpr unsigned kH13HeaderWords = 10;
inline constexpr unsigned kH14HeaderWords = 8;
inline constexpr std::uint32_t kMaskedRecord = 1U << 31;
inline constexpr std::uint32_t kAddressRecord = 1U << 29;

// As many as each generation's length field can state.
constexpr std::size_t max_words(Generation generation) {
  return generation == Generation::kH13 ? 512 : 2047;
}

// Bit i of `mask` stands for a value for the register i words after `address`.
struct RecordWord {
  std::uint32_t address;
  std::uint64_t mask;
  bool has_slot = false;
};

constexpr RecordWord parse_record(Generation generation, std::uint32_t word) {
  if (generation == Generation::kH13) return {word & 0x3FFFFFF, ~0ULL >> (63 - (word >> 26))};
  const std::uint32_t address = (word & 0x7FFF) * 4;
  if (word & kMaskedRecord) return {address, (word >> 15 & 0xFFFFULL) << 1 | 1};
  return {address, ~0ULL >> (63 - (word >> 15 & 63)), (word & kAddressRecord) != 0};
}

}  // namespace ane::isa
