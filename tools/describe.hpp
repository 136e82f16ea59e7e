// SPDX-License-Identifier: MIT
#pragma once

#include <json/value.h>

#include <string>

#include "libane/format/program.hpp"
#include "libane/runtime/device.hpp"

// Programs and devices, in words and as JSON.
namespace ane::tools {

Json::Value port_json(const format::Port& port);
Json::Value program_json(const format::Program& program);
std::string program_text(const format::Program& program);

Json::Value device_json(const runtime::DeviceInfo& device);
std::string device_text(const runtime::DeviceInfo& device);

}  // namespace ane::tools
