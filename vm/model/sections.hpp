// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "libane/isa/task.hpp"
#include "vm/model/dma.hpp"
#include "vm/model/rings.hpp"

namespace ane::vm {

// A program as LOAD_PROGRAM handed it over. Calls throw Halt or Violation.
class LoadedProgram {
 public:
  // Reads the command's section records, and checks the sections.
  LoadedProgram(Fields& command, FirmwareMemory& memory);

  std::vector<Rings::Range> sections() const;
  std::size_t task_count() const { return task_offsets_.size(); }
  // The firmware reads the sections in place. Only the weights may change under it.
  void check_unchanged(FirmwareMemory& memory) const;

  // Reads the buffer records of a call.
  std::vector<Rings::Range> read_buffers(Fields& call) const;
  Bases bases(const std::vector<Rings::Range>& buffers) const;
  // Throws Hang if the engine would never get to the end of them.
  std::vector<isa::Task> decode_tasks() const;

 private:
  struct Section {
    Rings::Range range;
    Bytes bytes;
  };
  struct Buffer {
    std::uint32_t id, type;
    std::uint64_t size;
  };

  void read_records(Fields& command, FirmwareMemory& memory);
  Fields fields(std::uint32_t section) const;
  std::size_t buffer_index(std::uint32_t id) const;
  void read_generic();
  void read_operation();
  void check_procedure() const;
  void count_tasks();

  std::map<std::uint32_t, Section> sections_;
  std::vector<Buffer> buffers_;
  std::map<std::uint32_t, std::uint32_t> targets_;  // by slot
  std::vector<std::size_t> task_offsets_;
};

}  // namespace ane::vm
