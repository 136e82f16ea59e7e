// SPDX-License-Identifier: MIT
#include "tests/vm/module.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace ane::uapi {
namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// genpd leaves a domain on if two DARTs suspend at once. With no driver bound to notice that,
// cycling the last DART makes it look again. A reference that was leaked still keeps the power on.
void retry_dart_domain() {
  const auto controls = glob("/sys/bus/platform/drivers/apple-dart/*.iommu/power/control");
  for (const char* value : {"on", "auto"}) write_file(controls.at(2), value);
}

}  // namespace

void load_module(const std::string& parameters) {
  const Fd file(setting("ANE_MODULE"), O_RDONLY);
  const std::string all = setting("ANE_MODULE_PARAMS") + " " + parameters;
  checked(syscall(SYS_finit_module, file.get(), all.c_str(), 0), "insmod");
  // Opening waits for the start-up test, which must not take an injection meant for a later load.
  const Client started;
}

int try_unload_module() {
  if (!model::present()) skip("needs the virtual Mac");
  return syscall(SYS_delete_module, "ane", O_NONBLOCK) < 0 ? errno : 0;
}

void unload_module() {
  int error = 0;
  eventually([&] { return (error = try_unload_module()) != EWOULDBLOCK; });
  check(error, "rmmod");
}

Cleanup reload_with(const std::string& parameters) {
  unload_module();
  load_module(parameters);
  return Cleanup([] {
    if (exists("/sys/module/ane")) unload_module();
    load_module();
  });
}

std::string bound_device() {
  const auto devices = glob(kDriverDirectory + "*.*");
  return devices.empty() ? "" : devices[0].substr(kDriverDirectory.size());
}

bool powers_off() {
  constexpr int kPollsPerRetry = 100;
  int polls = 0;
  return eventually([&] {
    if (++polls % kPollsPerRetry == 0 && bound_device().empty()) retry_dart_domain();
    return model::status("domains_on") == 0;
  });
}

bool on_debug_kernel() { return setting("ANE_VM_KERNEL") == "debug"; }

Cleanup allow_allocation_failures() {
  if (!on_debug_kernel()) skip("needs the debug kernel");
  const auto set_all = [](const std::string& name, const std::string& value) {
    for (const auto& path : glob("/sys/kernel/debug/fail*/" + name)) write_file(path, value);
  };
  set_all("verbose", "0");
  set_all("ignore-gfp-wait", "N");
  set_all("ignore-gfp-highmem", "N");
  set_all("min-order", "0");
  // If this function fails, the DRM core itself follows an error pointer, before any driver runs.
  const std::string symbols = read_file("/proc/kallsyms");
  const std::size_t spared = symbols.find(" T drm_sysfs_minor_alloc\n");
  constexpr std::size_t kDigits = 16;
  set_all("reject-start", "0x" + symbols.substr(spared - kDigits, kDigits));
  set_all("reject-end", "0x" + symbols.substr(symbols.find('\n', spared) + 1, kDigits));
  return Cleanup([set_all] { set_all("ignore-gfp-wait", "Y"); });
}

bool fail_nth(int n, const std::function<void()>& action) {
  const Fd control("/proc/thread-self/fail-nth", O_RDWR);
  const std::string count = std::to_string(n);
  std::array<char, 16> left{};
  checked(write(control.get(), count.data(), count.size()), "arm fail-nth");
  action();
  // If this read is itself the nth, the action was not hit.
  const bool hit = pread(control.get(), left.data(), left.size(), 0) > 0 && left[0] == '0';
  while (write(control.get(), "0", 1) < 0) {
  }
  return hit;
}

int amount(int brief, int full) { return setting("ANE_SOAK") == "full" ? full : brief; }

}  // namespace ane::uapi
