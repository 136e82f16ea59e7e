// SPDX-License-Identifier: MIT
#pragma once

#include <json/value.h>

#include <cstdint>
#include <string>
#include <string_view>

// Everything that the tool prints goes through here.
namespace ane::tools {

// To standard output. Text from files must have been through runtime::printable().
void print(std::string_view text);
void print_json(const Json::Value& value);
// On one line, without its end.
std::string json_line(const Json::Value& value);
// To standard error, with no control characters but the line ends.
void report_progress(std::string_view message);
void report_warning(std::string_view message);
void report_error(std::string_view message);

// Any bytes, as a JSON string.
Json::Value json_text(std::string_view text);
// "640 bytes", "1.5 MiB"
std::string size_text(std::uint64_t bytes);

}  // namespace ane::tools
