// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "vm/model/context.hpp"

namespace ane::vm {

enum class PageTableFormat { kT8103, kT6000 };

// Thrown once a DART has latched a fault.
struct DartFault {};

// The M1 family's IOMMU. The engine uses stream 0 only. Its TLB forgets nothing by itself.
class Dart {
 public:
  static constexpr std::uint64_t kPageSize = 0x4000;
  static constexpr std::uint32_t kErrorRegister = 0x40;

  Dart(Context& context, unsigned index, PageTableFormat format)
      : context_(context), index_(index), format_(format) {}

  std::uint32_t read(std::uint32_t offset);
  void write(std::uint32_t offset, std::uint32_t value);
  static std::string register_name(std::uint32_t offset);
  // Control, table base and stream enable.
  static bool is_stream_register(std::uint32_t offset);

  void lose_power() { state_ = {}; }
  bool faulted() const;
  std::uint32_t table_base() const { return state_.table_bases[0]; }

  // The memory behind the page that holds `address`. Throws DartFault or Violation.
  std::uint8_t* page(std::uint64_t address, bool write);
  // Faults as if the page were not mapped.
  [[noreturn]] void inject_fault(std::uint64_t address, bool write);

 private:
  static constexpr unsigned kStreams = 16, kTablesPerStream = 4;
  static constexpr std::uint32_t kTranslate = 1U << 7;

  // A driver that never writes DART 1's or 2's control register works on a Mac, so stream 0
  // starts out translating.
  struct State {
    std::uint32_t selected = 0, enabled = 0xffff, error = 0;
    std::uint64_t error_address = 0;
    std::array<std::uint32_t, kStreams> controls{kTranslate};
    std::array<std::uint32_t, std::size_t{kStreams} * kTablesPerStream> table_bases{};
    std::optional<std::uint32_t> first_table_base;
    std::unordered_map<std::uint64_t, std::uint64_t> tlb;
  };

  // An entry, or the cause of the fault.
  struct Walk {
    std::uint64_t entry = 0;
    std::uint32_t cause = 0;
  };

  std::uint32_t* plain_register(std::uint32_t offset);
  Walk walk(std::uint64_t address);
  std::uint64_t table_entry(Address table, std::uint64_t index);
  Address target(std::uint64_t entry) const;
  std::uint8_t* ram(Address address, std::uint64_t size);
  [[noreturn]] void fault(std::uint32_t cause, std::uint64_t address, bool write);

  Context& context_;
  unsigned index_;
  PageTableFormat format_;
  State state_{};
};

using Darts = std::array<Dart, 3>;

}  // namespace ane::vm
