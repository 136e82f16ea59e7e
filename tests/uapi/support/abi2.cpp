// SPDX-License-Identifier: MIT
#include "tests/uapi/support/abi2.hpp"

#include <algorithm>
#include <cstring>

#include "tests/uapi/support/driver.hpp"

namespace ane::uapi {
namespace {

using Bytes = std::vector<std::uint8_t>;

// `size` bytes, with runs of words at the given offsets.
Bytes with_words(std::size_t size, const std::map<std::size_t, std::vector<std::uint32_t>>& runs) {
  Bytes bytes(size);
  for (const auto& [offset, words] : runs) {
    std::memcpy(&bytes[offset], words.data(), 4 * words.size());
  }
  return bytes;
}

std::map<std::uint32_t, Bytes> make_sections(const Image& image) {
  constexpr std::uint32_t kIn = Abi2Model::kInputId, kOut = Abi2Model::kOutputId;
  const auto text_size = static_cast<std::uint32_t>(image.stream.size());
  std::vector<std::uint32_t> pairs = {2, kOutputSlot, kOut, kInputSlot, kIn};
  if (!image.weights.empty()) {
    ++pairs[0];
    pairs.insert(pairs.end(), {kWeightSlot, abi2::kWeights});
  }
  return {
      {abi2::kGeneric, with_words(0x268, {{0, {1, 0x10}},
                                          {0x204, {2}},
                                          {0x208, {1, kIn, 0, 0, 1, 0, 0, 0, kPage, 0, 0xffff}},
                                          {0x238, {1, kOut, 1, 0, 2, 0, 0, 0, kPage, 0, 0xffff}}})},
      {abi2::kWeights, image.weights.empty() ? Bytes(kPage) : image.weights},
      {abi2::kText, image.stream},
      {abi2::kOperations, with_words(0x410, {{0, {1}}, {0xc, pairs}})},
      {abi2::kProcedures,
       with_words(0x38, {{0, {1, 0, 0x18, 0, 0x20, 0, 1, 3, 0, 0, 1, 0, 0xffffffff, 4}}})},
      {abi2::kProperties,
       with_words(0x28, {{0, {1, 0, 0, image.task_count}}, {0x20, {text_size}}})}};
}

}  // namespace

Abi2Model::Abi2Model(const Client& client, const Image& image)
    : client(client),
      input(legacy_buffer(client, kPage)),
      output(legacy_buffer(client, kPage)),
      binds{{kInputId, input.handle, 0, 0, kPage}, {kOutputId, output.handle, 1, 0, kPage}},
      io{{kInputId, input.handle, 0, 0, 0, kPage}, {kOutputId, output.handle, 1, 0, 0, kPage}},
      load_args{0, 0, 6, 2, 0, 0},
      exec_args{0, 0, 2, 30'000, 2, 0, 0} {
  input.write(Session::kSeed);
  for (const auto& [id, bytes] : make_sections(image)) {
    buffers[id] = legacy_buffer(client, bytes.size());
    buffers[id].copy_in(bytes);
    sections.push_back({id, buffers[id].handle, bytes.size(), 0});
  }
}

std::uint32_t& Abi2Model::word(std::uint32_t section, std::size_t offset) {
  return *reinterpret_cast<std::uint32_t*>(buffers.at(section).data() + offset);
}

abi2::Section& Abi2Model::section(std::uint32_t id) {
  return *std::find_if(sections.begin(), sections.end(),
                       [id](const abi2::Section& section) { return section.id == id; });
}

int Abi2Model::load() {
  abi2::ProgLoad args = load_args;
  if (args.sections_ptr == 0) args.sections_ptr = address_of(sections.data());
  if (args.generic_ptr == 0) args.generic_ptr = address_of(binds.data());
  const int error = client.call(abi2::kProgLoad, args);
  if (error == 0) exec_args.prog_id = args.prog_id_out;
  loaded |= error == 0;
  return error;
}

int Abi2Model::create_process() {
  abi2::ProcCreate args{exec_args.prog_id, 0};
  const int error = client.call(abi2::kProcCreate, args);
  if (error == 0) exec_args.proc_id = args.proc_id_out;
  has_process |= error == 0;
  return error;
}

int Abi2Model::exec() {
  abi2::Exec args = exec_args;
  if (args.io_ptr == 0) args.io_ptr = address_of(io.data());
  return client.call(abi2::kExec, args);
}

int Abi2Model::run() {
  if (const int error = loaded ? 0 : load()) return error;
  if (const int error = has_process ? 0 : create_process()) return error;
  return exec();
}

}  // namespace ane::uapi
