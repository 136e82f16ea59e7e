// SPDX-License-Identifier: MIT
#pragma once

#include "tests/uapi/support/driver.hpp"

// Loading and binding the driver, which only the virtual Mac's tests do.
namespace ane::uapi {

inline const std::string kDriverDirectory = "/sys/bus/platform/drivers/ane/";

// These come after the parameters that the run loads it with.
void load_module(const std::string& parameters = "");
int try_unload_module();
// Waits for the last client's references to go.
void unload_module();
// The driver has these parameters, and is new, until the result is destroyed.
[[nodiscard]] Cleanup reload_with(const std::string& parameters);
std::string bound_device();
bool powers_off();

bool on_debug_kernel();
// Lets /proc/self/fail-nth reach the allocations that may sleep. Skips on the base kernel.
[[nodiscard]] Cleanup allow_allocation_failures();
// Fails the nth allocation or user copy within `action`, and says whether there were so many.
bool fail_nth(int n, const std::function<void()>& action);

// `./dev soak` asks for the full amount, and CI gets the brief one.
int amount(int brief, int full);

}  // namespace ane::uapi
