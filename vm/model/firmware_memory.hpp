// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vm/model/dart.hpp"

namespace ane::vm {

using Bytes = std::vector<std::uint8_t>;

// Thrown when the firmware fails an assertion or faults. It then spins for ever.
struct Halt {
  std::string reason;
};

template <typename Value>
void put(Bytes& bytes, std::size_t offset, Value value) {
  std::memcpy(&bytes.at(offset + sizeof value - 1) - (sizeof value - 1), &value, sizeof value);
}

// Reads a structure from the host, and keeps track of the bytes that no field has covered.
// Calls throw Halt.
class Fields {
 public:
  Fields(std::string name, Bytes bytes) : name_(std::move(name)), unread_(std::move(bytes)) {}

  // Each field can be read once.
  std::uint16_t u16(std::size_t offset) { return take(offset, 2); }
  std::uint32_t u32(std::size_t offset) { return take(offset, 4); }
  std::uint64_t u64(std::size_t offset) { return take(offset, 8); }
  void expect32(std::size_t offset, std::uint32_t value) { expect(offset, 4, value); }
  void expect64(std::size_t offset, std::uint64_t value) { expect(offset, 8, value); }
  void expect_size(std::size_t size) const;
  void expect_rest_zero() const;
  void require(bool holds, std::string_view problem) const;

 private:
  std::uint64_t take(std::size_t offset, std::size_t size);
  void expect(std::size_t offset, std::size_t size, std::uint64_t value);

  std::string name_;
  Bytes unread_;
};

// Memory as the coprocessor sees it through DART 0, and the list of what it has been given.
// Calls throw Halt or Violation.
class FirmwareMemory {
 public:
  // Nobody has tried to give the firmware anything higher.
  static constexpr Address kProvenEnd = Address{1} << 32;

  explicit FirmwareMemory(Dart& dart) : dart_(dart), table_base_(dart.table_base()) {}

  Address physical_page(Address address);
  bool is_mapped(Address address) { return dart_.find_entry(address) != nullptr; }
  Bytes read(Address address, std::uint64_t size);
  void write(Address address, std::span<const std::uint8_t> bytes);
  // Aligned words, ordered against the accesses around them: the guest's CPUs are running.
  std::uint64_t load(Address address);
  void store(Address address, std::uint64_t value);

  // Takes fresh memory: it must be aligned, writable, zero from `used` bytes on, and not the
  // firmware's already.
  void claim(Address address, std::uint64_t size, const char* name, std::uint64_t used = 0);
  bool is_zero(Address address, std::uint64_t size);
  // Leaves a mark in each page, so that memory which is given again without zeroing shows.
  void soil(Address address, std::uint64_t size);

  // The pages of the range that are mapped must stay so until release().
  void hold(Address address, std::uint64_t size, const char* name);
  void release(Address address, std::uint64_t size);
  void check_still_mapped() const;

 private:
  struct Page {
    const std::uint64_t* entry;
    std::uint64_t value;
  };
  struct Held {
    std::uint64_t size;
    const char* name;
    std::vector<Page> pages;
  };

  // From `address` to the end of its page, or `size` bytes.
  std::span<std::uint8_t> piece(Address address, std::uint64_t size, bool write);

  Dart& dart_;
  std::uint32_t table_base_;
  std::multimap<Address, Held> held_;
};

}  // namespace ane::vm
