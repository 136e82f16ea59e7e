// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernel/ane_validate.h"
#include "libane/runtime/device.hpp"

// The kernel's validator, and the words for what either back end refuses.
namespace ane::runtime {

struct Validation {
  Footprint footprint;
  std::array<ane_span, DRM_ANE_MAX_SLOTS> writes;
  std::vector<std::uint32_t> stream;  // as the engine would see it
};
// A broken rule is in the footprint's verdict, not thrown.
Validation validate(isa::Generation generation, const format::Procedure& procedure);

std::string_view rule_name(std::uint32_t rule);
// The task, the rule and the field.
std::string describe(const drm_ane_verdict& verdict, isa::Generation generation);
// Throws Error(kBadProgram) if the tasks reach past what the file declares for a slot.
void check_declared_sizes(const format::Procedure& procedure, const Footprint& footprint);

Error broken_rule(const drm_ane_verdict& verdict, isa::Generation generation);
Error needs_opt_in(const drm_ane_verdict& verdict, isa::Generation generation, bool isolated);
Error wrong_generation(isa::Generation program, const DeviceInfo& device);
Error no_address_space(std::uint64_t size, const DeviceInfo& device);
Error too_many_programs(const DeviceInfo& device);
Error queue_full(const DeviceInfo& device);
Error needs_nice();

// "H13 (M1)"
std::string generation_text(std::uint32_t generation);

}  // namespace ane::runtime
