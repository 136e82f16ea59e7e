// SPDX-License-Identifier: MIT
#pragma once

#include <string>

#include "libane/format/program.hpp"
#include "libane/runtime/system.hpp"

namespace ane::runtime {

// The contents of a file. Those of a large one are mapped, and copied without touching the
// mapping, so that a program's weights are in the process's memory only once.
class FileBytes {
 public:
  FileBytes() = default;
  explicit FileBytes(const std::string& path, std::uint64_t limit = UINT64_MAX);

  const format::SharedBytes& bytes() const { return bytes_; }
  // `part` need not come from this file.
  void copy(std::span<const std::uint8_t> part, std::uint8_t* to) const;

 private:
  UniqueFd mapped_file_;
  format::SharedBytes bytes_;
};

// format::load_program(), with the file's name in any error.
format::Program parse_program(const FileBytes& file, const std::string& path);

}  // namespace ane::runtime
