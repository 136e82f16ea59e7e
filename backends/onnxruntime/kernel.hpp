// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "backends/onnxruntime/api.hpp"
#include "backends/onnxruntime/disk_cache.hpp"
#include "backends/onnxruntime/partition.hpp"
#include "libane/runtime/request.hpp"

namespace ane::provider {

// What the partitions of a session share.
struct Engine {
  std::shared_ptr<runtime::Device> device;
  compiler::Options options;
  DiskCache disk;
  std::size_t programs_in_memory;  // for each partition
  std::function<void(OrtLoggingLevel, const std::string&)> log;
};

// Runs a partition, with a program for each of the shapes that it has met most lately.
class Kernel {
 public:
  // Compiles now if the shapes are fixed, and then throws if that fails.
  Kernel(std::shared_ptr<const Engine> engine, Partition partition);

  // ONNX Runtime's order of the fused node's inputs and outputs.
  void connect(const std::vector<std::string>& inputs, std::vector<std::string> outputs);
  void run(OrtKernelContext* context);

 private:
  struct Output {
    onnx::DataType type;
    onnx::Dims dims;
    std::optional<onnx::Tensor> constant;  // if not, it comes from the port of its name
  };

  struct Variant {
    Digest key;
    std::map<std::string, Output> outputs;
    std::optional<runtime::Request> request;  // none if every output is a constant
    bool has_run = false;
  };

  Digest key_of(std::span<const onnx::Argument> arguments) const;
  Variant& variant_for(std::span<const onnx::Argument> arguments);
  void build(Variant& variant, std::span<const onnx::Argument> arguments) const;
  format::Program program_for(const Digest& key, const onnx::Importer& importer) const;
  void deliver(Variant& variant, const std::string& name, std::span<std::byte> bytes) const;

  std::shared_ptr<const Engine> engine_;
  Partition partition_;
  Digest model_digest_;
  std::vector<std::size_t> input_places_;  // of the model's inputs, among ONNX Runtime's
  std::vector<std::string> output_names_;
  std::mutex mutex_;
  std::list<Variant> variants_;  // the latest first
};

}  // namespace ane::provider
