// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <vector>

#include "libane/runtime/device.hpp"

namespace ane::runtime {

// A handful of ranges of bytes, which may overlap.
class RangeSet {
 public:
  bool overlaps(Range range) const {
    return std::any_of(ranges_.begin(), ranges_.end(),
                       [&](Range member) { return overlap(member, range); });
  }

  void add(Range range) { ranges_.push_back(range); }

  void remove_identical(Range range) {
    std::erase_if(ranges_, [&](Range member) {
      return member.offset == range.offset && member.size == range.size;
    });
  }

  void remove(Range range) {
    for (std::size_t i = ranges_.size(); i-- > 0;) {
      const Range old = ranges_[i];
      if (!overlap(old, range)) continue;
      ranges_[i] = ranges_.back();
      ranges_.pop_back();
      if (old.offset < range.offset) ranges_.push_back({old.offset, range.offset - old.offset});
      if (old.end() > range.end()) ranges_.push_back({range.end(), old.end() - range.end()});
    }
  }

 private:
  static bool overlap(Range a, Range b) {
    return std::max(a.offset, b.offset) < std::min(a.end(), b.end());
  }

  std::vector<Range> ranges_;
};

}  // namespace ane::runtime
