// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "libane/runtime/device.hpp"

namespace ane::runtime {

// The back end for ane.ko, on a node that has answered DRM_ANE_QUERY.
std::shared_ptr<Device> make_drm_device(UniqueFd node, DeviceInfo info);

}  // namespace ane::runtime
