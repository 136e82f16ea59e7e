// SPDX-License-Identifier: MIT
// Joins the model to QEMU's bridge device. `args` names the file with the configuration.
#include <cstdio>
#include <fstream>
#include <iterator>

#include "vm/model/machine.hpp"
#include "vm/qemu/model-bridge.h"

namespace ane::vm {
namespace {

constexpr unsigned kDeepestStack = 12;

class BridgeHost final : public Host {
 public:
  explicit BridgeHost(const model_bridge_host& qemu) : qemu_(qemu) {}

  std::uint8_t* ram(Address address, std::uint64_t size) override {
    return static_cast<std::uint8_t*>(qemu_.ram(qemu_.ctx, address, size));
  }
  void set_irq(unsigned line, bool level) override { qemu_.set_irq(qemu_.ctx, line, level); }
  Nanoseconds now() override { return qemu_.now_ns(qemu_.ctx); }
  void arm_timer(Nanoseconds deadline) override { qemu_.arm_timer(qemu_.ctx, deadline); }
  void hold_time(bool hold) override { qemu_.hold_time(qemu_.ctx, hold); }
  std::uint64_t instructions() override { return qemu_.instructions(qemu_.ctx); }
  std::vector<Address> backtrace() override {
    std::vector<Address> stack(kDeepestStack);
    stack.resize(qemu_.backtrace(qemu_.ctx, stack.data(), kDeepestStack));
    return stack;
  }
  bool posted(Address address) override { return qemu_.posted(qemu_.ctx, address); }
  void power_off() override { qemu_.power_off(qemu_.ctx); }

 private:
  const model_bridge_host& qemu_;
};

struct Instance {
  Instance(const model_bridge_host& qemu, const std::string& configuration)
      : host(qemu), machine(host, configuration) {}

  BridgeHost host;
  Machine machine;
};

Machine& machine_of(void* instance) { return static_cast<Instance*>(instance)->machine; }

bool read(void* instance, Address address, unsigned size, std::uint64_t* value) {
  Access access{address, size, false, 0};
  const bool done = machine_of(instance).access(access);
  *value = access.value;
  return done;
}

bool write(void* instance, Address address, unsigned size, std::uint64_t value) {
  Access access{address, size, true, value};
  return machine_of(instance).access(access);
}

void timer(void* instance) { machine_of(instance).timer(); }

}  // namespace
}  // namespace ane::vm

[[gnu::visibility("default")]] bool model_bridge_create(const model_bridge_host* host,
                                                        const char* args,
                                                        model_bridge_model* model) {
  using namespace ane::vm;
  try {
    if (host->abi != MODEL_BRIDGE_ABI) throw std::invalid_argument("QEMU's bridge is out of date");
    std::ifstream file(args);
    const std::string configuration(std::istreambuf_iterator<char>(file), {});
    // It lives as long as the process.
    *model = {new Instance(*host, configuration), read, write, timer};
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "model: %s\n", error.what());
    return false;
  }
}
