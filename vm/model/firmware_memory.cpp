// SPDX-License-Identifier: MIT
#include "vm/model/firmware_memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "vm/model/violation.hpp"

namespace ane::vm {
namespace {

constexpr std::uint64_t kPage = Dart::kPageSize;
constexpr std::uint64_t kSoil = 0x5a5a'5a5a'5a5a'5a5a;

Halt fault_at(Address address, bool write) {
  return {fmt::format("DART 0 faults on a {} at {:#x}", write ? "write" : "read", address)};
}

}  // namespace

std::uint64_t Fields::take(std::size_t offset, std::size_t size) {
  require(offset + size <= unread_.size(), "it is too short");
  std::uint64_t value = 0;
  std::memcpy(&value, &unread_[offset], size);
  std::memset(&unread_[offset], 0, size);
  return value;
}

void Fields::expect(std::size_t offset, std::size_t size, std::uint64_t value) {
  if (const std::uint64_t actual = take(offset, size); actual != value) {
    require(false, fmt::format("the field at {:#x} is {:#x}, not {:#x}", offset, actual, value));
  }
}

void Fields::expect_size(std::size_t size) const {
  if (unread_.size() == size) return;
  require(false, fmt::format("its length is {:#x}, not {:#x}", unread_.size(), size));
}

void Fields::expect_rest_zero() const {
  const auto stray = std::find_if(unread_.begin(), unread_.end(), [](auto b) { return b != 0; });
  if (stray == unread_.end()) return;
  require(false, fmt::format("the unused byte at {:#x} is not 0", stray - unread_.begin()));
}

void Fields::require(bool holds, std::string_view problem) const {
  if (!holds) throw Halt{fmt::format("{}: {}", name_, problem)};
}

Address FirmwareMemory::physical_page(Address address) {
  try {
    dart_.translate(address, false);
    return dart_.translate(address, true);
  } catch (const DartFault&) {
    throw fault_at(address, true);
  }
}

std::span<std::uint8_t> FirmwareMemory::piece(Address address, std::uint64_t size, bool write) {
  try {
    return {dart_.page(address, write) + address % kPage, std::min(size, kPage - address % kPage)};
  } catch (const DartFault&) {
    throw fault_at(address, write);
  }
}

Bytes FirmwareMemory::read(Address address, std::uint64_t size) {
  Bytes bytes;
  while (bytes.size() < size) {
    const auto memory = piece(address + bytes.size(), size - bytes.size(), false);
    bytes.insert(bytes.end(), memory.begin(), memory.end());
  }
  return bytes;
}

void FirmwareMemory::write(Address address, std::span<const std::uint8_t> bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const auto memory = piece(address + done, bytes.size() - done, true);
    std::copy_n(&bytes[done], memory.size(), memory.data());
    done += memory.size();
  }
}

std::uint64_t FirmwareMemory::load(Address address) {
  auto& word = *reinterpret_cast<std::uint64_t*>(piece(address, 8, false).data());
  return std::atomic_ref(word).load();
}

void FirmwareMemory::store(Address address, std::uint64_t value) {
  auto& word = *reinterpret_cast<std::uint64_t*>(piece(address, 8, true).data());
  std::atomic_ref(word).store(value);
}

bool FirmwareMemory::is_zero(Address address, std::uint64_t size) {
  static const Bytes zeros(kPage);
  for (std::uint64_t done = 0; done < size;) {
    const auto memory = piece(address + done, size - done, true);
    if (std::memcmp(memory.data(), zeros.data(), memory.size()) != 0) return false;
    done += memory.size();
  }
  return true;
}

void FirmwareMemory::claim(Address address, std::uint64_t size, const char* name,
                           std::uint64_t used) {
  const auto require = [&](bool holds, std::string_view problem) {
    if (!holds) throw Halt{fmt::format("{} at {:#x} {}", name, address, problem)};
  };
  require(address != 0 && address % kPage == 0, "does not start a page");
  require(address < kProvenEnd && size <= kProvenEnd - address, "does not lie below 4 GiB");
  for (const auto& [start, held] : held_) {
    if (address >= start + held.size || start >= address + size) continue;
    require(false, fmt::format("overlaps {}", held.name));
  }
  require(is_zero(address + used, size - used), "is not zeroed");
  hold(address, size, name);
}

void FirmwareMemory::soil(Address address, std::uint64_t size) {
  for (std::uint64_t end = kPage; end <= size; end += kPage) store(address + end - 8, kSoil);
}

void FirmwareMemory::hold(Address address, std::uint64_t size, const char* name) {
  Held held{size, name, {}};
  for (Address page = address / kPage * kPage; page < address + size; page += kPage) {
    const std::uint64_t* entry = dart_.find_entry(page);
    if (entry == nullptr) break;
    held.pages.push_back({entry, *entry});
  }
  held_.emplace(address, std::move(held));
}

void FirmwareMemory::release(Address address, std::uint64_t size) {
  const auto [first, last] = held_.equal_range(address);
  const auto found =
      std::find_if(first, last, [size](const auto& held) { return held.second.size == size; });
  if (found != last) held_.erase(found);
}

// Linux's DART driver clears the table base for a moment when it resumes.
void FirmwareMemory::check_still_mapped() const {
  if (dart_.table_base() != table_base_) return;
  for (const auto& [address, held] : held_) {
    for (const Page& page : held.pages) {
      if (*page.entry == page.value) continue;
      throw Violation("firmware-memory-unmapped",
                      fmt::format("{} at {:#x} is still the firmware's; keep it until the "
                                  "firmware is done with it, or the coprocessor is off",
                                  held.name, address));
    }
  }
}

}  // namespace ane::vm
