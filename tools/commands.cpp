// SPDX-License-Identifier: MIT
#include "tools/command.hpp"

namespace ane::tools {

// Each is defined in the file of its name.
extern const Command kRun;
extern const Command kCompile;
extern const Command kInfo;
extern const Command kFw;

std::span<const Command* const> commands() {
  static constexpr const Command* kCommands[] = {&kRun, &kCompile, &kInfo, &kFw};
  return kCommands;
}

}  // namespace ane::tools
