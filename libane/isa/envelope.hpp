// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <vector>

#include "libane/isa/operation.hpp"

namespace ane::isa {

// The ways in which a task differs from every known task of Apple's compiler, in the shapes and
// modes that decide the fields which only silicon reads. Each is a fixed phrase, so they can be
// counted. None means that the task lies inside the samples' envelope, not that it has run.
std::vector<std::string> departures_from_samples(Generation generation, const Operation& operation);

}  // namespace ane::isa
