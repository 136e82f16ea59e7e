// SPDX-License-Identifier: MIT
#include "tools/command.hpp"

namespace ane::tools {

// Each is defined in the file of its name.
extern const Command kRun;
extern const Command kInfo;

std::span<const Command* const> commands() {
  static constexpr const Command* kCommands[] = {&kRun, &kInfo};
  return kCommands;
}

}  // namespace ane::tools
