// SPDX-License-Identifier: MIT
#pragma once

#include <stdexcept>
#include <string>

namespace ane::vm {

// The guest did something that resets or freezes a real Mac, or that nobody has tried on one.
// docs/driver-development.md lists the rules.
class Violation : public std::runtime_error {
 public:
  Violation(const char* rule, const std::string& detail)
      : std::runtime_error(detail), rule_(rule) {}
  const char* rule() const { return rule_; }

 private:
  const char* rule_;
};

inline Violation unknown_register() {
  return {"unknown-register", "no driver is known to have made this access on a Mac"};
}

}  // namespace ane::vm
