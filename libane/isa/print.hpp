// SPDX-License-Identifier: MIT
#pragma once

#include <string>

#include "libane/isa/task.hpp"

// Tasks in words. All of this text is ASCII.
namespace ane::isa {

struct Layer {
  std::string summary;  // "conv 3x3, 64 to 64, stride 2, ReLU"
  std::string flow;     // "1x64x56x56 slot 4 -> 1x64x28x28 L2"
  std::string problem;  // why the task cannot be interpreted; empty if it can
};

// For a task in an unknown mode, this says what its registers state.
Layer describe_layer(const Task& task);

// The shortest decimal that rounds to these bits.
std::string half_text(std::uint16_t bits);

}  // namespace ane::isa
