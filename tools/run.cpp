// SPDX-License-Identifier: MIT
#include <array>

#include "libane/format/npy.hpp"
#include "libane/runtime/discovery.hpp"
#include "libane/runtime/request.hpp"
#include "tools/command.hpp"
#include "tools/describe.hpp"
#include "tools/output_files.hpp"
#include "tools/port_files.hpp"
#include "tools/report.hpp"

namespace ane::tools {
namespace {

using format::Direction;

std::vector<format::SharedBytes> read_inputs(const format::Procedure& procedure,
                                             std::span<const std::string> paths) {
  std::vector<format::SharedBytes> tensors;
  try {
    for (const format::Port& port : procedure.inputs()) {
      tensors.push_back(read_input(paths[tensors.size()], port));
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    throw Error(error.code(), error.what() + expected_ports(procedure));
  }
  return tensors;
}

std::vector<std::uint8_t> output_as_npy(runtime::Request& request, const runtime::Port& port) {
  const std::array<std::uint64_t, 4> shape = {port.shape.n, port.shape.c, port.shape.h,
                                              port.shape.w};
  const std::string header = format::npy_header(port.element_type, shape);
  std::vector<std::uint8_t> file(header.begin(), header.end());
  file.resize(header.size() + port.shape.elements() * format::element_size(port.element_type));
  request.read(port, port.element_type,
               std::as_writable_bytes(std::span(file).subspan(header.size())));
  return file;
}

Json::Value files_json(std::span<const runtime::Port> ports, std::span<const std::string> paths) {
  Json::Value list(Json::arrayValue);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    list.append(port_json(ports[i]))["file"] = json_text(paths[i]);
  }
  return list;
}

Json::Value time_json(const drm_ane_job_result& result, const runtime::DeviceInfo& device) {
  Json::Value time;
  time["label"] = device.time_label();
  time["queue_ns"] = Json::UInt64{result.start_ns - result.submit_ns};
  time["run_ns"] = Json::UInt64{result.end_ns - result.start_ns};
  return time;
}

int run(const Arguments& arguments) {
  const std::string& path = arguments.values("PROGRAM").front();
  const runtime::FileBytes file(path);
  format::Program source = runtime::parse_program(file, path);
  // The other procedures need not be runnable.
  source.procedures = {select_procedure(source, arguments.value("procedure"))};
  const format::Procedure& declared = source.procedures.front();

  const auto input_paths = assign_files(declared, Direction::kInput, arguments.values("input"));
  const auto output_paths = assign_files(declared, Direction::kOutput, arguments.values("output"));
  std::vector<std::string> sources = input_paths;
  sources.push_back(path);
  OutputFiles outputs(output_paths, sources);
  if (arguments.has("json") && outputs.uses_standard_output()) {
    throw UsageError("--json and an output cannot share standard output");
  }
  const std::vector<format::SharedBytes> inputs = read_inputs(declared, input_paths);

  const auto device = runtime::Host().open(arguments.value("device").value_or(""));
  const auto program = std::make_shared<runtime::Program>(device, source, false, file);
  for (const std::string& warning : program->warnings()) report_warning(warning);
  const runtime::Procedure& procedure = program->procedures().front();
  runtime::Request request(procedure);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const runtime::Port& port = procedure.inputs[i];
    request.write(port, port.element_type, std::as_bytes(inputs[i].span()));
  }
  request.run();

  std::vector<std::vector<std::uint8_t>> contents;
  for (const runtime::Port& port : procedure.outputs) {
    contents.push_back(output_as_npy(request, port));
  }
  outputs.write(contents);

  if (arguments.has("json")) {
    Json::Value report;
    report["device"] = device_json(device->info());
    report["procedure"] = json_text(procedure.name);
    report["inputs"] = files_json(procedure.inputs, input_paths);
    report["outputs"] = files_json(procedure.outputs, output_paths);
    report["time"] = time_json(*request.result(), device->info());
    print_json(report);
  }
  return kExitSuccess;
}

constexpr Operand kOperands[] = {{.name = "PROGRAM", .help = "An HWX or ANEC file"}};

constexpr Option kOptions[] = {
    {.name = "input",
     .letter = 'i',
     .value = "[NAME=]FILE",
     .help = "An input: .npy, or raw fp16 of the exact size",
     .kind = ValueKind::kFile,
     .list = true},
    {.name = "output",
     .letter = 'o',
     .value = "[NAME=]FILE",
     .help = "Where an output goes, as .npy",
     .kind = ValueKind::kFile,
     .list = true},
    {.name = "procedure",
     .letter = 'p',
     .value = "NAME",
     .help = "The procedure to run, if the program has several"},
    kDeviceOption,
    kJsonOption,
};

constexpr Example kExamples[] = {
    {"ane run add.hwx -i a.npy b.npy -o sum.npy", "Add two tensors."},
    {"ane run net.hwx -i image=cat.npy -o probs=probs.npy --device emulator",
     "Name the ports, and run in software."},
};

}  // namespace

extern const Command kRun = {
    .name = "run",
    .summary = "Run a program on tensors from files",
    .description =
        "Runs a program once. Tensors go to its ports in the order that 'ane info' shows, or by\n"
        "name. A file called - is standard input or output. Outputs are written whole or not at\n"
        "all, and never over an input or the program.",
    .operands = kOperands,
    .options = kOptions,
    .examples = kExamples,
    .run = run,
};

}  // namespace ane::tools
