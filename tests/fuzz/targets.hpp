// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

// Each target may throw ane::Error, which is a refusal. Anything else that goes wrong is a finding.
namespace ane::fuzz {

using Input = std::span<const std::uint8_t>;

// What a stream's bytes follow in the input of descriptors().
struct StreamHeader {
  std::uint8_t is_h14, task_count;
  std::uint16_t first_task_size;
};

void program(Input input);
void npy(Input input);
void descriptors(Input input);
void assembler(Input input);
void onnx_model(Input input);
void image(Input input);
void rings(Input input);
void traces(Input input);

inline void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "this should hold: %s\n", claim);
  std::abort();
}

}  // namespace ane::fuzz
