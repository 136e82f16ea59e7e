// SPDX-License-Identifier: MIT
// The C++20 face of <ane/runtime.h>, which documents each call and the rules for threads. Objects
// own their handle and can be moved, and failures are thrown as ane::Exception.
#pragma once

#include <ane/runtime.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace ane {
inline namespace v1 {

class Exception : public std::runtime_error {
 public:
  Exception(ane_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  ane_status status() const noexcept { return status_; }

 private:
  ane_status status_;
};

// The bits of an IEEE 754 binary16 number.
enum class Float16 : std::uint16_t {};

enum class Priority : ane_priority {
  kLow = ANE_PRIORITY_LOW,
  kNormal = ANE_PRIORITY_NORMAL,
  kHigh = ANE_PRIORITY_HIGH,
};

namespace api_detail {

inline void check(ane_status status) {
  if (status != ANE_OK) throw Exception(status, ane_error_message());
}

template <typename Handle, void (*kFree)(Handle*)>
class Owner {
 public:
  // Takes over a handle from the C interface.
  explicit Owner(Handle* handle) : handle_(handle) {}
  Handle* handle() const { return handle_.get(); }

 protected:
  template <typename Function, typename... Arguments>
  static Handle* make(Function function, Arguments... arguments) {
    Handle* handle = nullptr;
    check(function(arguments..., &handle));
    return handle;
  }

 private:
  struct Free {
    void operator()(Handle* handle) const { kFree(handle); }
  };
  std::unique_ptr<Handle, Free> handle_;
};

template <typename Handle>
const Handle* found(const Handle* handle, const char* kind, const std::string& name) {
  if (handle != nullptr) return handle;
  throw Exception(ANE_ERROR_NOT_FOUND, std::string("there is no ") + kind + " '" + name + "'");
}

constexpr ane_type type_of(const float*) { return ANE_TYPE_FLOAT32; }
constexpr ane_type type_of(const Float16*) { return ANE_TYPE_FLOAT16; }
constexpr ane_type type_of(const std::int16_t*) { return ANE_TYPE_INT16; }
constexpr ane_type type_of(const std::int8_t*) { return ANE_TYPE_INT8; }
constexpr ane_type type_of(const std::uint8_t*) { return ANE_TYPE_UINT8; }

}  // namespace api_detail

// A vector, array or span of float, Float16, or the port's own type of integer.
template <typename T>
concept DenseTensor = requires(T& tensor) {
  api_detail::type_of(std::span(tensor).data());
};

class Device : public api_detail::Owner<ane_device, ane_device_close> {
 public:
  using Owner::Owner;
  Device() : Owner(make(ane_device_open, nullptr, 0U)) {}
  explicit Device(const std::string& name) : Owner(make(ane_device_open, name.c_str(), 0U)) {}

  static std::vector<std::string> list() {
    ane_device_list* handle = nullptr;
    api_detail::check(ane_device_list_create(&handle));
    const api_detail::Owner<ane_device_list, ane_device_list_free> owner(handle);
    std::vector<std::string> names;
    while (const char* name = ane_device_list_get_name(handle, names.size())) {
      names.emplace_back(name);
    }
    return names;
  }

  std::string name() const { return ane_device_get_name(handle()); }
  std::string description() const { return ane_device_get_description(handle()); }
  bool emulated() const { return query(ANE_DEVICE_EMULATED) != 0; }
  std::uint64_t query(ane_device_property property) const {
    std::uint64_t value = 0;
    api_detail::check(ane_device_query(handle(), property, &value));
    return value;
  }
};

// A view into a program.
class Port {
 public:
  explicit Port(const ane_port* handle) : handle_(handle) {}
  const ane_port* handle() const { return handle_; }

  std::string_view name() const { return ane_port_get_name(handle_); }
  std::uint32_t slot() const { return ane_port_get_slot(handle_); }
  ane_type type() const { return ane_port_get_type(handle_); }
  std::size_t rank() const { return ane_port_get_rank(handle_); }
  std::uint64_t extent(std::size_t axis) const { return ane_port_get_extent(handle_, axis); }
  std::uint64_t stride(std::size_t axis) const { return ane_port_get_stride(handle_, axis); }
  std::uint64_t element_count() const { return ane_port_get_element_count(handle_); }
  std::uint64_t buffer_size() const { return ane_port_get_buffer_size(handle_); }

  // As in the model that the program was compiled from.
  ane_type logical_type() const { return ane_port_get_logical_type(handle_); }
  std::vector<std::uint64_t> logical_shape() const {
    std::vector<std::uint64_t> shape(ane_port_get_logical_rank(handle_));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = ane_port_get_logical_extent(handle_, axis);
    }
    return shape;
  }

 private:
  const ane_port* handle_;
};

// A view into a program.
class Procedure {
 public:
  explicit Procedure(const ane_procedure* handle) : handle_(handle) {}
  const ane_procedure* handle() const { return handle_; }

  std::string_view name() const { return ane_procedure_get_name(handle_); }
  std::size_t task_count() const { return ane_procedure_get_task_count(handle_); }
  std::size_t input_count() const { return ane_procedure_get_input_count(handle_); }
  std::size_t output_count() const { return ane_procedure_get_output_count(handle_); }

  Port input(std::size_t index = 0) const {
    return port(ane_procedure_get_input(handle_, index), "input", std::to_string(index));
  }
  Port output(std::size_t index = 0) const {
    return port(ane_procedure_get_output(handle_, index), "output", std::to_string(index));
  }
  Port input(const std::string& name) const {
    return port(ane_procedure_find_input(handle_, name.c_str()), "input", name);
  }
  Port output(const std::string& name) const {
    return port(ane_procedure_find_output(handle_, name.c_str()), "output", name);
  }

 private:
  static Port port(const ane_port* handle, const char* kind, const std::string& name) {
    return Port(api_detail::found(handle, kind, name));
  }

  const ane_procedure* handle_;
};

class Program : public api_detail::Owner<ane_program, ane_program_free> {
 public:
  using Owner::Owner;
  Program(const Device& device, const std::filesystem::path& path, std::uint32_t flags = 0)
      : Owner(make(ane_program_load_file, device.handle(), path.c_str(), flags)) {}
  Program(const Device& device, std::span<const std::byte> file, std::uint32_t flags = 0)
      : Owner(make(ane_program_load, device.handle(), file.data(), file.size(), flags)) {}

  std::uint32_t generation() const { return ane_program_get_generation(handle()); }
  std::vector<std::string> warnings() const {
    std::vector<std::string> list;
    while (const char* text = ane_program_get_warning(handle(), list.size())) {
      list.emplace_back(text);
    }
    return list;
  }

  std::size_t procedure_count() const { return ane_program_get_procedure_count(handle()); }
  Procedure procedure(std::size_t index = 0) const {
    return Procedure(api_detail::found(ane_program_get_procedure(handle(), index), "procedure",
                                       std::to_string(index)));
  }
  Procedure procedure(const std::string& name) const {
    return Procedure(
        api_detail::found(ane_program_find_procedure(handle(), name.c_str()), "procedure", name));
  }
};

class Buffer : public api_detail::Owner<ane_buffer, ane_buffer_free> {
 public:
  // The CPU's use of a range, which ends with this object. It must not outlive the Buffer.
  class Access {
   public:
    Access(const Buffer& buffer, std::uint32_t mode, std::uint64_t offset, std::uint64_t size,
           std::chrono::nanoseconds timeout)
        : buffer_(buffer.handle()), mode_(mode), offset_(offset) {
      void* data = nullptr;
      api_detail::check(
          ane_buffer_begin_access(buffer_, offset, size, mode, timeout.count(), &data));
      bytes_ = {static_cast<std::byte*>(data), size != 0 ? size : buffer.size() - offset};
    }
    ~Access() { ane_buffer_end_access(buffer_, offset_, bytes_.size(), mode_); }
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;

    std::span<std::byte> bytes() const { return bytes_; }

   private:
    ane_buffer* buffer_;
    std::uint32_t mode_;
    std::uint64_t offset_;
    std::span<std::byte> bytes_;
  };

  using Owner::Owner;
  Buffer(const Device& device, std::uint64_t size, std::uint32_t flags = 0)
      : Owner(make(ane_buffer_create, device.handle(), size, flags)) {}
  static Buffer import_fd(const Device& device, int fd) {
    return Buffer(make(ane_buffer_import, device.handle(), fd, 0U));
  }

  std::uint64_t size() const { return ane_buffer_get_size(handle()); }
  // The caller closes it.
  [[nodiscard]] int export_fd() const {
    int fd = -1;
    api_detail::check(ane_buffer_export(handle(), &fd));
    return fd;
  }

  [[nodiscard]] Access access(
      std::uint32_t mode, std::uint64_t offset = 0, std::uint64_t size = 0,
      std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max()) const {
    return {*this, mode, offset, size, timeout};
  }

  void write(Port port, const DenseTensor auto& tensor, std::uint64_t offset = 0) const {
    const std::span view(tensor);
    api_detail::check(ane_buffer_write_tensor(handle(), offset, port.handle(),
                                              api_detail::type_of(view.data()), view.data(),
                                              view.size_bytes()));
  }
  void read(Port port, DenseTensor auto&& tensor, std::uint64_t offset = 0) const {
    const std::span view(tensor);
    api_detail::check(ane_buffer_read_tensor(handle(), offset, port.handle(),
                                             api_detail::type_of(view.data()), view.data(),
                                             view.size_bytes()));
  }
};

class Request : public api_detail::Owner<ane_request, ane_request_free> {
 public:
  struct Binding {
    Buffer buffer;
    std::uint64_t offset;
  };

  using Owner::Owner;
  explicit Request(Procedure procedure) : Owner(make(ane_request_create, procedure.handle(), 0U)) {}

  void bind(Port port, const Buffer& buffer, std::uint64_t offset = 0) {
    api_detail::check(ane_request_bind(handle(), port.handle(), buffer.handle(), offset));
  }
  void bind(Port port, const Binding& place) { bind(port, place.buffer, place.offset); }
  void unbind(Port port) {
    api_detail::check(ane_request_bind(handle(), port.handle(), nullptr, 0));
  }
  Binding binding(Port port) {
    ane_buffer* buffer = nullptr;
    std::uint64_t offset = 0;
    api_detail::check(ane_request_get_buffer(handle(), port.handle(), &buffer, &offset));
    return {Buffer(buffer), offset};
  }

  void write(Port port, const DenseTensor auto& tensor) {
    const std::span view(tensor);
    api_detail::check(ane_request_write(handle(), port.handle(), api_detail::type_of(view.data()),
                                        view.data(), view.size_bytes()));
  }
  void read(Port port, DenseTensor auto&& tensor) {
    const std::span view(tensor);
    api_detail::check(ane_request_read(handle(), port.handle(), api_detail::type_of(view.data()),
                                       view.data(), view.size_bytes()));
  }
  template <typename Element = float>
  std::vector<Element> read(Port port) {
    std::vector<Element> tensor(port.element_count());
    read(port, tensor);
    return tensor;
  }

  void add_dependency(const Request& other) {
    api_detail::check(ane_request_add_dependency(handle(), other.handle()));
  }
  void add_fence(int fd) { api_detail::check(ane_request_add_fence(handle(), fd)); }

  void submit(Priority priority = Priority::kNormal) {
    ane_request* const self = handle();
    api_detail::check(ane_submit(&self, 1, static_cast<ane_priority>(priority), 0));
  }
  void wait() { api_detail::check(ane_request_wait(handle(), ANE_FOREVER)); }
  // False if the job has not ended by then. Unlike in C, a negative timeout only polls.
  [[nodiscard]] bool wait_for(std::chrono::nanoseconds timeout) {
    const ane_status status = ane_request_wait(handle(), timeout.count() > 0 ? timeout.count() : 0);
    if (status != ANE_ERROR_TIMEOUT) api_detail::check(status);
    return status == ANE_OK;
  }
  void run() { api_detail::check(ane_request_run(handle())); }

  // The caller closes it.
  [[nodiscard]] int export_fence() {
    int fd = -1;
    api_detail::check(ane_request_export_fence(handle(), &fd));
    return fd;
  }
  std::optional<std::uint64_t> query(ane_request_property property) const {
    std::uint64_t value = 0;
    const ane_status status = ane_request_query(handle(), property, &value);
    if (status == ANE_ERROR_NOT_FOUND) return std::nullopt;
    api_detail::check(status);
    return value;
  }
};

inline void submit(std::span<Request* const> requests, Priority priority = Priority::kNormal) {
  thread_local std::vector<ane_request*> handles;
  handles.clear();
  for (const Request* request : requests) handles.push_back(request->handle());
  api_detail::check(
      ane_submit(handles.data(), handles.size(), static_cast<ane_priority>(priority), 0));
}

inline void submit(std::initializer_list<Request*> requests,
                   Priority priority = Priority::kNormal) {
  submit(std::span(requests.begin(), requests.size()), priority);
}

}  // namespace v1
}  // namespace ane
