// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "vm/model/die.hpp"
#include "vm/model/m2_chip.hpp"

namespace ane::vm {

// The engine raises line 0, and its DARTs line 1.
std::unique_ptr<Die> make_m2_die(Context& context, const M2Chip& chip);

}  // namespace ane::vm
