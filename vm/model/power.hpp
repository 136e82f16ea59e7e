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
  std::uint32_t reset_word = 0;
};

// The power manager's words for the domains that the engine depends on.
class PowerManager {
 public:
  struct Domain : DomainSpec {
    std::uint32_t word = 0;  // the bits that software sets
    bool on = false;
  };

  static constexpr std::uint32_t kRequested = 0xf, kReset = 1U << 31;

  // Parents come before their children. The words from the offset `engine_words` on belong to the
  // engine's own block, and have no automatic gating.
  PowerManager(Context& context, const std::vector<DomainSpec>& domains,
               std::uint32_t engine_words);

  std::uint32_t read(std::uint32_t offset) const;
  void write(std::uint32_t offset, std::uint32_t value);
  std::string register_name(std::uint32_t offset) const;

  bool is_on(std::string_view name) const;
  // Throws Violation unless the domain is on.
  void require(std::string_view name) const;
  const std::vector<Domain>& domains() const { return domains_; }

 private:
  void check_writer(std::uint32_t value) const;

  Context& context_;
  std::uint32_t engine_words_;
  std::vector<Domain> domains_;
};

}  // namespace ane::vm
