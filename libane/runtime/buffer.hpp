// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <span>

#include "libane/runtime/device.hpp"

namespace ane::runtime {

// Memory that the engine can reach. It keeps its device open.
class Buffer {
 public:
  static std::shared_ptr<Buffer> create(std::shared_ptr<Device> device, std::uint64_t size,
                                        bool shareable = false);
  static std::shared_ptr<Buffer> import(std::shared_ptr<Device> device, int fd);
  Buffer(std::shared_ptr<Device> device, std::shared_ptr<Storage> storage, bool shareable)
      : device_(std::move(device)), storage_(std::move(storage)), shareable_(shareable) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  const Device& device() const { return *device_; }
  const std::shared_ptr<Storage>& storage() const { return storage_; }
  std::uint64_t size() const { return storage_->size(); }
  UniqueFd export_fd() const;

  // Throws Error(kInvalidArgument) unless the range lies inside, and may be used that way.
  void check_range(Range range, bool write) const;
  // A size of 0 means up to the end. Returns the start of the range, or null at the deadline.
  std::uint8_t* begin_access(Range range, bool write, Nanoseconds deadline = kNever) const;
  void end_access(Range range, bool write) const;

  // Convert from and to a dense tensor; `range` starts at the port's and covers it.
  void write_tensor(Range range, const format::Port& port, format::ElementType type,
                    std::span<const std::byte> dense) const;
  void read_tensor(Range range, const format::Port& port, format::ElementType type,
                   std::span<std::byte> dense) const;

 private:
  Range resolve(Range range, bool write) const;

  std::shared_ptr<Device> device_;
  std::shared_ptr<Storage> storage_;
  bool shareable_;
};

}  // namespace ane::runtime
