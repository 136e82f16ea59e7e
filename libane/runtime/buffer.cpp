// SPDX-License-Identifier: MIT
#include "libane/runtime/buffer.hpp"

#include <fmt/core.h>

#include "libane/runtime/refusal.hpp"
#include "libane/runtime/tensor.hpp"

namespace ane::runtime {

std::shared_ptr<Buffer> Buffer::create(std::shared_ptr<Device> device, std::uint64_t size,
                                       bool shareable) {
  if (size == 0) throw Error(ErrorCode::kInvalidArgument, "a buffer cannot be empty");
  if (size > device->info().driver.address_space_size) throw no_address_space(size, device->info());
  std::shared_ptr<Storage> storage = device->create_storage(size, shareable);
  return std::make_shared<Buffer>(std::move(device), std::move(storage), shareable);
}

std::shared_ptr<Buffer> Buffer::import(std::shared_ptr<Device> device, int fd) {
  std::shared_ptr<Storage> storage = device->import_storage(fd);
  return std::make_shared<Buffer>(std::move(device), std::move(storage), true);
}

UniqueFd Buffer::export_fd() const {
  if (!shareable_) {
    throw Error(ErrorCode::kInvalidArgument,
                "only a buffer that was imported, or created with ANE_BUFFER_SHAREABLE, can be "
                "exported");
  }
  return storage_->export_fd();
}

void Buffer::check_range(Range range, bool write) const {
  if (range.offset >= size() || range.size > size() - range.offset) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{} bytes at offset {} do not fit in a buffer of {}", range.size,
                            range.offset, size()));
  }
  if (write && !storage_->writable()) {
    throw Error(ErrorCode::kPermission, "the buffer was imported from a read-only descriptor");
  }
}

Range Buffer::resolve(Range range, bool write) const {
  check_range(range, write);
  return range.size != 0 ? range : Range{range.offset, size() - range.offset};
}

std::uint8_t* Buffer::begin_access(Range range, bool write, Nanoseconds deadline) const {
  std::uint8_t* start = storage_->begin_access(resolve(range, write), write, deadline);
  return start != nullptr ? start + range.offset : nullptr;
}

void Buffer::end_access(Range range, bool write) const {
  storage_->end_access(resolve(range, write), write);
}

void Buffer::write_tensor(Range range, const format::Port& port, format::ElementType type,
                          std::span<const std::byte> dense) const {
  check_dense(port, type, dense.size());
  pack(port, type, dense.data(), begin_access(range, true));
  end_access(range, true);
}

void Buffer::read_tensor(Range range, const format::Port& port, format::ElementType type,
                         std::span<std::byte> dense) const {
  check_dense(port, type, dense.size());
  unpack(port, type, begin_access(range, false), dense.data());
  end_access(range, false);
}

}  // namespace ane::runtime
