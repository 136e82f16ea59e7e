// SPDX-License-Identifier: MIT
#pragma once

#include <fmt/core.h>

#include "libane/format/shared_bytes.hpp"
#include "libane/isa/error.hpp"
#include "tools/fw/table.hpp"

// Reading what people give the lab: files, lines, numbers and hex dumps.
namespace ane::tools::fw {

inline constexpr std::size_t kMaxInput = 256 << 20, kMaxDump = 16 << 20;

template <typename... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) {
  throw Error(ErrorCode::kInvalidArgument, fmt::format(format, std::forward<Values>(values)...));
}

// Puts `place` before the message of any error.
template <typename Action>
auto within(std::string_view place, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", place, error.what()));
  }
}

// "-" is standard input.
format::SharedBytes read_file(const std::string& path, std::size_t limit = kMaxInput);
// For messages.
std::string source_name(const std::string& path);

inline std::string_view as_chars(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
// UTF-8 or, after a byte order mark, UTF-16. Line ends become \n, and no-break spaces plain ones.
// Colour codes are dropped. Nothing if the bytes are not text.
std::optional<std::string> as_text(ByteView bytes);

std::string_view trim(std::string_view text);
// Removes the first line from `text`.
std::string_view take_line(std::string_view& text);
std::vector<std::string_view> split_words(std::string_view text,
                                          std::string_view separators = " \t");

std::optional<std::uint64_t> to_number(std::string_view digits, int base);
// Decimal, or hexadecimal after 0x.
std::optional<std::uint64_t> to_number(std::string_view text);
// "00 3d ff"
std::string hex_text(ByteView bytes, std::string_view separator = " ");
// Decimal below 10, else hexadecimal.
std::string number_text(std::uint64_t value);

struct HexDump {
  Bytes bytes;
  // It is of the kind that leaves out rows of zeros, and may have left out its last ones.
  bool open_ended = false;
};

// Takes the output of xxd, hexdump, od and gdb, rows of "offset: bytes", C lists and plain digits.
// With `words`, a group of digits is a little-endian number, as one that starts with 0x always is.
HexDump parse_hex_dump(std::string_view text, bool words = false);
// A hex dump, or else the bytes as they are.
HexDump parse_dump(ByteView file, bool words = false);
// Gives an open-ended dump its `length`, with a warning.
void restore_last_rows(HexDump& dump, std::optional<std::uint64_t> length);
// Digits alone, without offsets.
Bytes parse_hex(std::string_view text);

}  // namespace ane::tools::fw
