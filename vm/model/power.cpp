// SPDX-License-Identifier: MIT
#include "vm/model/power.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "vm/model/violation.hpp"

namespace ane::vm {
namespace {

constexpr std::uint32_t kRequested = 0xf, kActual = 0xf0, kWasGated = 0x300;
constexpr std::uint32_t kAutoGating = 1U << 28;
// The words from here on belong to the engine's own block, and have no automatic gating.
constexpr std::uint32_t kEngineWords = 0xc000;

}  // namespace

PowerManager::PowerManager(Context& context, const std::vector<DomainSpec>& domains)
    : context_(context) {
  for (const DomainSpec& spec : domains) domains_.push_back({spec});
}

std::uint32_t PowerManager::read(std::uint32_t offset) const {
  for (const Domain& domain : domains_) {
    if (domain.offset == offset) return domain.word | kWasGated | (domain.on ? kActual : 0);
  }
  return 0;
}

// Linux's domain driver never writes the sticky bits back, and it is on the stack of its own
// writes. That also tells it from a driver that borrows its regmap.
void PowerManager::check_writer(std::uint32_t value) const {
  const std::vector<Address> stack = context_.host.backtrace();
  bool from_domain_driver = stack.empty() || context_.domain_driver.empty();
  for (const Address pc : stack) {
    for (const auto& [begin, end] : context_.domain_driver) {
      from_domain_driver |= pc >= begin && pc < end;
    }
  }
  if (!from_domain_driver || (value & kWasGated) != 0) {
    throw Violation("direct-power-write",
                    "only Linux's power-domain driver may write a power word; use runtime PM");
  }
}

void PowerManager::write(std::uint32_t offset, std::uint32_t value) {
  check_writer(value);
  for (Domain& domain : domains_) {
    if (domain.offset == offset) {
      domain.word = value & (offset < kEngineWords ? kRequested | kAutoGating : kRequested);
    }
    const bool on =
        (domain.word & kRequested) == kRequested && (domain.parent.empty() || is_on(domain.parent));
    if (on != domain.on) context_.note(fmt::format("# {} is {}", domain.name, on ? "on" : "off"));
    domain.on = on;
  }
}

std::string PowerManager::register_name(std::uint32_t offset) const {
  for (const Domain& domain : domains_) {
    if (domain.offset == offset) return fmt::format("PMGR.{}", domain.name);
  }
  return fmt::format("PMGR+{:#x}", offset);
}

bool PowerManager::is_on(std::string_view name) const {
  return std::any_of(domains_.begin(), domains_.end(),
                     [name](const Domain& domain) { return domain.on && domain.name == name; });
}

}  // namespace ane::vm
