// SPDX-License-Identifier: MIT
#pragma once

#include <vector>

#include "libane/compiler/compiler.hpp"

namespace ane::test {

using Floats = std::vector<float>;

// Uniform in [centre - range, centre + range], and exact in fp16.
Floats seeded_floats(const compiler::Dims& dims, std::uint32_t seed, double range = 1,
                     double centre = 0);

// Stores and loads the program, checks it as the kernel and the virtual Mac would, and runs it on
// the software engine. Memory starts as NaN, and each write spoils its rows' padding.
std::vector<Floats> run_compiled(const format::Program& program, const std::vector<Floats>& inputs);

}  // namespace ane::test
