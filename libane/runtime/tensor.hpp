// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "libane/format/program.hpp"

// Moves tensors between dense NCHW arrays and the engine's strides.
namespace ane::runtime {

// From the first byte of the port's tensor to just past its last element.
std::uint64_t tensor_span(const format::Port& port);
// "(1, 64, 8, 8)"
std::string shape_text(const isa::Shape& shape);

// Throws unless `size` bytes of `type` are the port's dense tensor. The type must be the port's
// own, or fp32 for an fp16 port.
void check_dense(const format::Port& port, format::ElementType type, std::size_t size);

// Padding is left as it is. fp32 rounds to nearest, with ties to even.
void pack(const format::Port& port, format::ElementType type, const void* dense, void* strided);
void unpack(const format::Port& port, format::ElementType type, const void* strided, void* dense);

}  // namespace ane::runtime
