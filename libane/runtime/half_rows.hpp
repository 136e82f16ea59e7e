// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>

namespace ane::runtime {

// IEEE conversion of `count` numbers from fp32 to fp16, and back. Neither side need be aligned.
void narrow_row(const std::uint8_t* floats, std::uint8_t* halves, std::size_t count);
void widen_row(const std::uint8_t* halves, std::uint8_t* floats, std::size_t count);

}  // namespace ane::runtime
