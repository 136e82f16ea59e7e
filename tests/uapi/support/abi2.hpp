// SPDX-License-Identifier: MIT
#pragma once

#include <map>

#include "tests/uapi/support/client.hpp"

// The earlier drivers' interface on the M2 family. It is written out here as programs in the field
// were compiled with it, so that a slip in our header shows.
namespace ane::uapi {
namespace abi2 {

inline constexpr unsigned long kProgLoad = 0xc0206444, kProcCreate = 0xc0086445;
inline constexpr unsigned long kExec = 0xc0206446, kProgLookup = 0xc0186447;

enum SectionId : std::uint32_t {
  kGeneric = 1,
  kWeights = 2,
  kText = 3,
  kOperations = 4,
  kProcedures = 5,
  kProperties = 7,
};

struct Section {
  std::uint32_t id, bo_handle;
  std::uint64_t size, offset;
};
struct GenericBind {
  std::uint32_t buffer_id, bo_handle, type, pad;
  std::uint64_t size;
};
struct ProgLoad {
  std::uint64_t sections_ptr, generic_ptr;
  std::uint32_t section_count, generic_count, prog_id_out, pad;
};
struct ProcCreate {
  std::uint32_t prog_id, proc_id_out;
};
struct ExecIo {
  std::uint32_t buffer_id, bo_handle, type, flags;
  std::uint64_t dma, size;
};
struct Exec {
  std::uint32_t prog_id, proc_id, priority, timeout_ms, count, pad;
  std::uint64_t io_ptr;
};
struct ProgLookup {
  std::uint64_t digest_ptr;
  std::uint32_t digest_len, pad, found_out, prog_id_out;
};

}  // namespace abi2

// A program as their library lays it out: each section in a buffer of its own. The input is the
// buffer kInputId, and the output kOutputId. Calls return the errno.
struct Abi2Model {
  // Neither is the number of its slot.
  static constexpr std::uint32_t kInputId = 4, kOutputId = 0x40;

  Abi2Model(const Client& client, const Image& image);

  // A word of a section, in its buffer.
  std::uint32_t& word(std::uint32_t section, std::size_t offset);
  abi2::Section& section(std::uint32_t id);

  // Arrays whose pointer is 0 are taken from the vectors.
  int load();
  int create_process();
  int exec();
  // Whichever of the three have not yet succeeded, and exec() at least.
  int run();

  const Client& client;
  Buffer input, output;
  std::map<std::uint32_t, Buffer> buffers;
  std::vector<abi2::Section> sections;
  std::vector<abi2::GenericBind> binds;
  std::vector<abi2::ExecIo> io;
  abi2::ProgLoad load_args{};
  abi2::Exec exec_args{};
  bool loaded = false, has_process = false;
};

}  // namespace ane::uapi
