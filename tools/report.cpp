// SPDX-License-Identifier: MIT
#include "tools/report.hpp"

#include <fmt/core.h>
#include <json/writer.h>

#include <cerrno>
#include <cstdio>

#include "libane/runtime/system.hpp"
#include "libane/runtime/text.hpp"

namespace ane::tools {
namespace {

void report(std::string text, std::string_view message) {
  while (!message.empty()) {
    const std::string_view line = message.substr(0, message.find('\n'));
    text += runtime::printable(line) + '\n';
    message.remove_prefix(std::min(line.size() + 1, message.size()));
  }
  std::fputs(text.c_str(), stderr);
}

std::string serialize(const Json::Value& value, const char* indentation) {
  Json::StreamWriterBuilder style;
  style["indentation"] = indentation;
  style["commentStyle"] = "None";
  style["enableYAMLCompatibility"] = true;  // no space before a colon
  std::string text;
  for (const char c : Json::writeString(style, value)) {
    // JsonCpp escapes every other control character.
    text += c == '\x7F' ? std::string_view("\\u007f") : std::string_view(&c, 1);
  }
  return text;
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw runtime::system_error(errno, "cannot write to standard output");
  }
}

void print_json(const Json::Value& value) { print(serialize(value, "  ") + '\n'); }

std::string json_line(const Json::Value& value) { return serialize(value, ""); }

void report_progress(std::string_view message) { report("ane: ", message); }

void report_warning(std::string_view message) { report("ane: warning: ", message); }

void report_error(std::string_view message) { report("ane: ", message); }

Json::Value json_text(std::string_view text) { return runtime::valid_utf8(text); }

std::string size_text(std::uint64_t bytes) {
  if (bytes < 10 << 10) return runtime::count_of(bytes, "byte");
  const bool large = bytes >= 1 << 20;
  return fmt::format("{:.1f} {}", static_cast<double>(bytes) / (large ? 1 << 20 : 1 << 10),
                     large ? "MiB" : "KiB");
}

}  // namespace ane::tools
