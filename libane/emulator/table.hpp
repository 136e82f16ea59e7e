// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "libane/isa/operation.hpp"

namespace ane::emulator {

// An activation function, as 33 knots and a rule for finding one's place among them.
class Table {
 public:
  Table() = default;
  // Throws UnsupportedMode, as apply() does for a value that falls outside what the mode defines.
  Table(const isa::ActivationTable& entries, std::uint32_t task);

  void apply(double* values, std::size_t count) const;

 private:
  enum Mode : std::uint8_t {
    kKnotsFromZero = 0,
    kKnotsAroundZero = 1,
    kKnotsUpToZero = 2,
    kFraction = 3,
    kFloor = 4,
    kSqrt = 5,
    kInverseSqrt = 6,
    kReciprocal = 7,
    kLog2 = 9,
    kExp2 = 10,
  };
  enum Symmetry : std::uint8_t { kNone = 0, kOdd = 3, kZeroIfNegative = 6 };

  struct Line {
    double slope, intercept;
  };

  double evaluate(double x) const;
  double by_exponent(double x) const;
  double interpolate(double position) const;
  [[noreturn]] void unsupported(const char* field, const std::string& detail) const;

  double low_ = 0, high_ = 0, below_ = 0, above_ = 0;
  std::array<double, 33> knots_{};
  Line left_{}, right_{};
  double knots_per_unit_ = 0;
  Mode mode_ = kKnotsFromZero;
  Symmetry symmetry_ = kNone;
  std::uint32_t task_ = 0;
};

}  // namespace ane::emulator
