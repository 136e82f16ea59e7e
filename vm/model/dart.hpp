// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "vm/model/context.hpp"

namespace ane::vm {

// The last two have T8110's registers, and addresses of 36 and 42 bits.
enum class DartKind { kT8103, kT6000, kT8112, kT6020 };

// Thrown once a DART has latched a fault.
struct DartFault {};

// The IOMMU. The engine uses stream 0 only. Its TLB forgets nothing by itself.
class Dart {
 public:
  static constexpr std::uint64_t kPageSize = 0x4000;
  struct Layout;

  Dart(Context& context, unsigned index, DartKind kind);

  std::uint32_t read(std::uint32_t offset);
  void write(std::uint32_t offset, std::uint32_t value);
  std::string register_name(std::uint32_t offset) const;
  std::uint32_t error_register() const;
  // Control, table base and stream enable.
  bool is_stream_register(std::uint32_t offset) const;

  void lose_power();
  bool faulted() const;
  std::uint32_t table_base() const { return state_.table_bases[0]; }

  // Where the page that holds `address` is, and the memory there. Throw DartFault or Violation.
  Address translate(std::uint64_t address, bool write);
  std::uint8_t* page(std::uint64_t address, bool write);
  // The entry that maps `address` in the guest's table, or null. The DART does not notice.
  const std::uint64_t* find_entry(std::uint64_t address) { return walk(address).entry; }
  // Faults as if the page were not mapped.
  [[noreturn]] void inject_fault(std::uint64_t address, bool write);

 private:
  static constexpr unsigned kStreams = 16, kMostTablesPerStream = 4;

  struct State {
    std::uint32_t selected = 0, enabled = 0, error = 0, error_mask = 0;
    std::uint64_t error_address = 0;
    std::array<std::uint32_t, kStreams> controls{};
    std::array<std::uint32_t, std::size_t{kStreams} * kMostTablesPerStream> table_bases{};
    std::optional<std::uint32_t> first_table_base;
    std::unordered_map<std::uint64_t, std::uint64_t> tlb;
  };

  // An entry, or the cause of the fault.
  struct Walk {
    const std::uint64_t* entry = nullptr;
    std::uint32_t cause = 0;
  };

  bool t8110() const { return kind_ == DartKind::kT8112 || kind_ == DartKind::kT6020; }
  std::uint32_t* plain_register(std::uint32_t offset);
  void write_t8110(std::uint32_t offset, std::uint32_t value);
  void invalidate();
  Walk walk(std::uint64_t address);
  const std::uint64_t* table_entry(Address table, std::uint64_t address, unsigned level);
  Address target(std::uint64_t entry) const;
  std::uint8_t* ram(Address address, std::uint64_t size);
  [[noreturn]] void fault(std::uint32_t cause, std::uint64_t address, bool write);

  Context& context_;
  unsigned index_;
  DartKind kind_;
  const Layout& layout_;
  State state_{};
};

using Darts = std::array<Dart, 3>;

Darts make_darts(Context& context, DartKind kind);
bool any_fault(const Darts& darts);

}  // namespace ane::vm
