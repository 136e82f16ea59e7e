// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "vm/model/context.hpp"

namespace ane::vm {

struct DomainSpec {
  std::string_view name;
  std::uint32_t offset;
  std::string_view parent;
};

// The power manager's words for the domains that the engine depends on. All start off.
class PowerManager {
 public:
  struct Domain : DomainSpec {
    std::uint32_t word = 0;  // the bits that software sets
    bool on = false;
  };

  // Parents come before their children.
  PowerManager(Context& context, const std::vector<DomainSpec>& domains);

  std::uint32_t read(std::uint32_t offset) const;
  void write(std::uint32_t offset, std::uint32_t value);
  std::string register_name(std::uint32_t offset) const;

  bool is_on(std::string_view name) const;
  const std::vector<Domain>& domains() const { return domains_; }

 private:
  void check_writer(std::uint32_t value) const;

  Context& context_;
  std::vector<Domain> domains_;
};

}  // namespace ane::vm
