// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "vm/model/context.hpp"
#include "vm/model/die.hpp"

namespace ane::vm {

// The dies of an M1-family SoC, or none if `soc` is not one. Die n raises lines 2n and 2n + 1.
std::vector<std::unique_ptr<Die>> make_m1_dies(Context& context, std::string_view soc,
                                               bool clock_windows);

}  // namespace ane::vm
