// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "libane/emulator/engine.hpp"
#include "libane/runtime/device.hpp"

namespace ane::runtime {

struct EmulatorOptions {
  emulator::EngineOptions engine{};
  // Called on the device's own thread after each task. What it throws fails the job.
  emulator::Engine::Observer observer{};
};

// The back end that runs jobs on the software engine, in this process.
std::shared_ptr<Device> open_emulator(EmulatorOptions options = {});

}  // namespace ane::runtime
