// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include "libane/runtime/discovery.hpp"
#include "libane/runtime/emulator_device.hpp"
#include "libane/runtime/program_file.hpp"
#include "libane/runtime/text.hpp"
#include "tools/command.hpp"
#include "tools/coredump.hpp"
#include "tools/describe.hpp"
#include "tools/report.hpp"

namespace ane::tools {
namespace {

void show_devices(const std::optional<std::string>& only, bool as_json) {
  const runtime::Host host;
  std::vector<runtime::Host::Node> nodes;
  if (!only) {
    nodes = host.scan();
    if (nodes.empty() && host.is_apple_silicon()) {
      report_warning("no Neural Engine: " + host.why_no_node());
    }
  }
  nodes.push_back({"", only ? host.open(*only) : runtime::open_emulator(), std::nullopt});

  std::string text;
  Json::Value json;
  json["kind"] = "devices";
  json["unusable"] = Json::arrayValue;
  for (const runtime::Host::Node& node : nodes) {
    if (node.problem) {
      text +=
          fmt::format("{}\n  Unusable: {}\n", runtime::printable(node.path), node.problem->what());
      Json::Value& entry = json["unusable"].append(Json::objectValue);
      entry["name"] = json_text(node.path);
      entry["error"] = json_text(node.problem->what());
    } else {
      text += device_text(node.device->info());
      json["devices"].append(device_json(node.device->info()));
    }
  }
  as_json ? print_json(json) : print(text);
}

void show_file(const std::string& path, bool as_json) {
  const runtime::FileBytes file(path == "-" ? "/dev/stdin" : path);
  if (is_coredump(file.bytes().span())) {
    const Coredump dump = parse_coredump(file.bytes());
    return as_json ? print_json(coredump_json(dump)) : print(coredump_text(dump));
  }
  const format::Program program = runtime::parse_program(file, path);
  for (const std::string& warning : program.warnings) report_warning(warning);
  as_json ? print_json(program_json(program)) : print(program_text(program));
}

int info(const Arguments& arguments) {
  if (const std::optional<std::string> path = arguments.value("FILE")) {
    show_file(*path, arguments.has("json"));
  } else {
    show_devices(arguments.value("device"), arguments.has("json"));
  }
  return kExitSuccess;
}

constexpr Operand kOperands[] = {
    {.name = "FILE", .help = "An HWX or ANEC file, or a core dump", .required = false}};

constexpr Option kOptions[] = {
    {.name = "device",
     .letter = 'd',
     .value = "DEVICE",
     .help = "With no file, describe only this device",
     .kind = ValueKind::kDevice},
    kJsonOption,
};

constexpr Example kExamples[] = {
    {"ane info", "List the devices."},
    {"ane info net.hwx", "Show a program's ports."},
    {"sudo ane info /sys/class/devcoredump/devcd1/data", "Say how a job failed."},
};

}  // namespace

extern const Command kInfo = {
    .name = "info",
    .summary = "Describe a program, a core dump or the devices",
    .description =
        "Shows a program's procedures, ports, shapes, strides and weights, or decodes the dump\n"
        "that the driver leaves after a hang or a fault. With no file it lists the devices.",
    .operands = kOperands,
    .options = kOptions,
    .examples = kExamples,
    .run = info,
};

}  // namespace ane::tools
