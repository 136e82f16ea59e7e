// SPDX-License-Identifier: MIT
#include "tools/fw/input.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

#include "libane/runtime/program_file.hpp"
#include "libane/runtime/text.hpp"
#include "tools/report.hpp"

namespace ane::tools::fw {
namespace {

using runtime::quote;

constexpr std::string_view kSeparators = " \t,;:{}[]\\";
constexpr std::size_t kUsualRow = 16, kWidestRow = 256, kOdOffsetDigits = 7;
// A first offset from here on is an address. A lower one follows rows that were left out.
constexpr std::uint64_t kLowestAddress = 0x100;

bool strip_0x(std::string_view& word) {
  const bool has = word.starts_with("0x") || word.starts_with("0X");
  if (has) word.remove_prefix(2);
  return has;
}

bool append_group(Bytes& bytes, std::string_view group, bool is_number) {
  const bool prefixed = strip_0x(group);
  if (prefixed || is_number) {
    const std::size_t size = (group.size() + 1) / 2;
    const std::optional<std::uint64_t> value = to_number(group, 16);
    const bool whole = group.size() % 2 == 0 || (prefixed && size == 1);
    if (!value || !whole || size > 8 || !std::has_single_bit(size)) return false;
    bytes.resize(bytes.size() + size);
    store(bytes, bytes.size() - size, size, *value);
    return true;
  }
  for (; group.size() >= 2; group.remove_prefix(2)) {
    const std::optional<std::uint64_t> value = to_number(group.substr(0, 2), 16);
    if (!value) return false;
    bytes.push_back(*value);
  }
  return group.empty();
}

std::string_view before_comment(std::string_view line) {
  return line.substr(0, std::min({line.find('#'), line.find("//"), line.find("/*")}));
}

Bytes parse_groups(std::string_view line, bool words) {
  Bytes bytes;
  for (const std::string_view group : split_words(before_comment(line), kSeparators)) {
    const bool escaped = group.starts_with('x') && group.size() == 3;  // \x00
    if (!append_group(bytes, group.substr(escaped ? 1 : 0), words)) {
      refuse("{} is not a whole number of bytes in hexadecimal", quote(group));
    }
  }
  return bytes;
}

// Spaces are ignored, since pasting trims and merges them.
bool is_character_column(std::string_view column, ByteView bytes) {
  std::string expected, found(column);
  for (const std::uint8_t byte : bytes) {
    expected += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
  }
  std::erase(expected, ' ');
  std::erase(found, ' ');
  return found == expected || found == '|' + expected + '|' || found == '>' + expected + '<';
}

// The bytes of a row that ends with a column of characters, which may itself look like digits.
std::optional<Bytes> before_character_column(std::string_view row, bool words) {
  Bytes bytes;
  for (const std::string_view group : split_words(row)) {
    if (!append_group(bytes, group, words) || bytes.size() > kWidestRow) break;
    const std::string_view rest = row.substr(group.data() + group.size() - row.data());
    const bool could_be_digits =
        !rest.starts_with("  ") && rest.find_first_not_of("0123456789abcdefABCDEF ") == rest.npos;
    if (!could_be_digits && is_character_column(rest, bytes)) return bytes;
  }
  return std::nullopt;
}

// Without the time and the driver's name, which the kernel's log puts before it.
std::string_view without_log_prefix(std::string_view line) {
  const std::size_t end = line.find(']');
  if (!line.starts_with('[') || end == line.npos || line.find('.') > end) return line;
  line = trim(line.substr(end + 1));
  for (const std::string_view word : split_words(line)) {
    if (word.size() > 8 && word.ends_with(':') && to_number(word.substr(0, word.size() - 1), 16)) {
      return line.substr(word.data() - line.data());
    }
  }
  return line;
}

class DumpParser {
 public:
  explicit DumpParser(bool words) : words_(words) {}

  void add(std::string_view line) {
    line = without_log_prefix(trim(line));
    const bool declares = line.starts_with("unsigned ") || line.starts_with("static ") ||
                          line.starts_with("const ") || line.starts_with("uint8_t ");
    if (declares) line.remove_prefix(std::min(line.find('{'), line.size()));
    if (before_comment(line).empty() || line.starts_with("```") || line.starts_with("$ ")) return;
    if (line == "*") {
      if (row_.empty()) refuse("'*' follows no row");
      repeats_ = true;
      return;
    }
    if (line.find_first_not_of(kSeparators) == line.npos) return;
    if (form_ == Form::kUndecided) decide(line);
    if (form_ == Form::kPlain) return append(parse_groups(line, words_));

    std::string_view offset = split_words(line)[0];
    std::string_view rest = line.substr(offset.size());
    if (const std::size_t end = rest.find(">:"); rest.starts_with(" <") && end != rest.npos) {
      rest.remove_prefix(end + 2);  // gdb's name for the address
    }
    if (offset.ends_with(':')) offset.remove_suffix(1);
    move_to(offset);
    const std::optional<Bytes> bytes = before_character_column(rest, words_);
    row_ = bytes ? *bytes : parse_groups(rest, words_);
    dump_.open_ended = form_ == Form::kColon && !bytes && row_.size() == kUsualRow;
    append(row_);
  }

  HexDump finish() {
    if (repeats_) refuse("the dump ends with '*', so its length is not known");
    if (dump_.bytes.empty()) refuse("there are no bytes");
    return std::move(dump_);
  }

 private:
  enum class Form { kUndecided, kPlain, kColon, kBareOffset };

  void decide(std::string_view line) {
    const std::vector<std::string_view> groups = split_words(line);
    const std::size_t first = groups[0].size(), second = groups.size() > 1 ? groups[1].size() : 0;
    const bool is_plain_hexdump = first == kOdOffsetDigits && second == 4;
    if (first == kOdOffsetDigits && second == 2 && !groups[0].ends_with(':')) radix_ = 8;
    words_ |= is_plain_hexdump;
    if (groups[0].ends_with(':') || (second != 0 && groups[1].starts_with('<'))) {
      form_ = Form::kColon;
    } else if (is_plain_hexdump || (first >= 6 && second == 2 && to_number(groups[0], 16))) {
      form_ = Form::kBareOffset;
    } else {
      form_ = Form::kPlain;
    }
  }

  void move_to(std::string_view text) {
    strip_0x(text);
    Bytes& bytes = dump_.bytes;
    // od -x looks like hexdump, but counts in octal.
    if (form_ == Form::kBareOffset && text.size() == kOdOffsetDigits && bytes.size() >= 8 &&
        !repeats_ && to_number(text, 8) == bytes.size()) {
      radix_ = 8;
    }
    const std::optional<std::uint64_t> address = to_number(text, radix_);
    if (!address) refuse("{} is not an offset", quote(text));
    if (bytes.empty() && *address >= kLowestAddress) base_ = *address;
    // The last line gives the length, which need not be a whole number of words.
    if (words_ && form_ == Form::kBareOffset && *address + 1 == base_ + bytes.size() &&
        !bytes.empty()) {
      bytes.pop_back();
    }
    if (*address < base_ + bytes.size()) {
      refuse("offset {:#x} goes back; give one dump at a time", *address);
    }
    const std::uint64_t offset = *address - base_;
    check_size(offset);
    if (offset > bytes.size() && !repeats_ && form_ != Form::kColon) {
      refuse("rows are missing before offset {:#x}", *address);
    }
    for (std::size_t i = 0; bytes.size() < offset; ++i) {
      bytes.push_back(repeats_ ? row_[i % row_.size()] : 0);
    }
    repeats_ = false;
  }

  void append(const Bytes& bytes) {
    check_size(dump_.bytes.size() + bytes.size());
    dump_.bytes.insert(dump_.bytes.end(), bytes.begin(), bytes.end());
  }

  static void check_size(std::uint64_t size) {
    if (size > kMaxDump) refuse("the dump is larger than the limit of {}", size_text(kMaxDump));
  }

  bool words_;
  Form form_ = Form::kUndecided;
  HexDump dump_;
  std::uint64_t base_ = 0;
  int radix_ = 16;
  Bytes row_;
  bool repeats_ = false;
};

// Of the escape sequence that `text` begins with, or 0.
std::size_t colour_code_size(std::string_view text) {
  if (!text.starts_with("\x1b[")) return 0;
  const std::size_t end = text.find_first_not_of("0123456789;", 2);
  return end != text.npos && text[end] == 'm' ? end + 1 : 0;
}

// Nothing that the lab parses needs more than ASCII.
std::string narrow(ByteView utf16, bool big_endian) {
  std::string text;
  for (std::size_t i = 0; i + 1 < utf16.size(); i += 2) {
    const unsigned unit = big_endian ? utf16[i] << 8 | utf16[i + 1] : load(utf16, i, 2);
    text += unit == 0xa0 ? ' ' : unit < 0x80 ? static_cast<char>(unit) : '?';
  }
  return text;
}

}  // namespace

format::SharedBytes read_file(const std::string& path, std::size_t limit) {
  return runtime::FileBytes(path == "-" ? "/dev/stdin" : path, limit).bytes();
}

std::string source_name(const std::string& path) {
  return path == "-" ? "standard input" : runtime::printable(path);
}

std::optional<std::string> as_text(ByteView bytes) {
  std::string_view rest = as_chars(bytes);
  std::string narrowed;
  if (rest.starts_with("\xff\xfe") || rest.starts_with("\xfe\xff")) {
    narrowed = narrow(bytes.subspan(2), bytes[0] == 0xfe);
    rest = narrowed;
  } else if (rest.starts_with("\xef\xbb\xbf")) {
    rest.remove_prefix(3);
  }
  // Every structure of the protocol has a zero this early. A later one is damage to a text.
  if (rest.substr(0, kUsualRow).find('\0') != std::string_view::npos) return std::nullopt;
  std::string text;
  while (!rest.empty()) {
    if (const std::size_t size = colour_code_size(rest)) {
      rest.remove_prefix(size);
      continue;
    }
    const bool crlf = rest.starts_with("\r\n"), no_break = rest.starts_with("\xc2\xa0");
    text += no_break ? ' ' : rest[0] == '\r' ? '\n' : rest[0];
    rest.remove_prefix(crlf || no_break ? 2 : 1);
  }
  return text;
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::vector<std::string_view> split_words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  for (std::size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(separators, at);
    words.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(separators, end);
  }
  return words;
}

std::optional<std::uint64_t> to_number(std::string_view digits, int base) {
  std::uint64_t value = 0;
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  return stop == digits.end() && error == std::errc() ? std::optional(value) : std::nullopt;
}

std::optional<std::uint64_t> to_number(std::string_view text) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  return hexadecimal ? to_number(text.substr(2), 16) : to_number(text, 10);
}

std::string hex_text(ByteView bytes, std::string_view separator) {
  std::string text;
  for (const std::uint8_t byte : bytes) {
    text += fmt::format("{}{:02x}", text.empty() ? "" : separator, byte);
  }
  return text;
}

std::string number_text(std::uint64_t value) {
  return value < 10 ? std::to_string(value) : fmt::format("{:#x}", value);
}

HexDump parse_hex_dump(std::string_view text, bool words) {
  DumpParser parser(words);
  for (std::size_t line = 1; !text.empty(); ++line) {
    within(fmt::format("line {}", line), [&] { parser.add(take_line(text)); });
  }
  return parser.finish();
}

HexDump parse_dump(ByteView file, bool words) {
  if (const std::optional<std::string> text = as_text(file)) return parse_hex_dump(*text, words);
  return {Bytes(file.begin(), file.end())};
}

void restore_last_rows(HexDump& dump, std::optional<std::uint64_t> length) {
  if (!dump.open_ended || !length || *length <= dump.bytes.size() || *length > kMaxDump) return;
  report_warning(fmt::format("the dump ends at {:#x}, so the rest, up to {:#x}, is taken as zero",
                             dump.bytes.size(), *length));
  dump.bytes.resize(*length);
}

Bytes parse_hex(std::string_view text) { return parse_groups(text, false); }

}  // namespace ane::tools::fw
