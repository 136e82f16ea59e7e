// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>
#include <deque>

namespace ane::vm {

// Entries of four words. One leaves only when all four have been read in order.
class EventFifo {
 public:
  using Entry = std::array<std::uint32_t, 4>;

  void push(const Entry& entry, std::uint64_t depth) {
    if (entries_.size() < depth) entries_.push_back(entry);
  }

  std::uint32_t count() const { return entries_.size(); }

  std::uint32_t read(unsigned word) {
    if (entries_.empty()) return 0;
    const std::uint32_t value = entries_.front().at(word);
    if (word == next_word_ && ++next_word_ == entries_.front().size()) {
      entries_.pop_front();
      next_word_ = 0;
    }
    return value;
  }

 private:
  std::deque<Entry> entries_;
  unsigned next_word_ = 0;
};

}  // namespace ane::vm
