// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

namespace ane::bench {

inline double seconds_of(const std::function<void()>& step) {
  const auto start = std::chrono::steady_clock::now();
  step();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The least time of `step` over the least of `baseline`. They take turns, so that a change in
// the machine's load hits both.
inline double time_ratio(const std::function<void()>& step, const std::function<void()>& baseline,
                         unsigned rounds) {
  double ours = seconds_of(step), theirs = seconds_of(baseline);
  for (unsigned round = 1; round < rounds; ++round) {
    ours = std::min(ours, seconds_of(step));
    theirs = std::min(theirs, seconds_of(baseline));
  }
  return ours / theirs;
}

}  // namespace ane::bench
