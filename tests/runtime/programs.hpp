// SPDX-License-Identifier: MIT
#pragma once

#include "libane/format/program.hpp"

// Programs for the tests of the runtime and of the tool, besides those in tests/support.
namespace ane::test {

// In a mode that neither the validator nor the engine knows.
format::Program unsized_program();
// Breaks the validator's rule on shapes.
format::Program refused_program();
// "sum" and "product" of "a" and "b", all 1x4x3x5.
format::Program two_output_program();
// Copies 768 bytes to the second half of its output of 1536, without gaps.
format::Program upper_half_program();
// Copies 384 bytes to every other line of its output.
format::Program striped_program();
// Procedures "add" and "net".
format::Program two_procedure_program();

}  // namespace ane::test
