// SPDX-License-Identifier: MIT
#pragma once

#include <cstring>
#include <functional>
#include <optional>

#include "tests/model/bench.hpp"

namespace ane::vm::test {

using Bytes = std::vector<std::uint8_t>;

template <typename Value>
void poke(Bytes& bytes, std::size_t offset, Value value) {
  if (bytes.size() < offset + sizeof value) bytes.resize(offset + sizeof value);
  std::memcpy(&bytes[offset], &value, sizeof value);
}

std::uint32_t word_in(const Bytes& bytes, std::size_t offset);
// A command: its header, then 32-bit words, padded to `size`.
Bytes command(std::uint16_t id, const std::vector<std::uint32_t>& body = {}, std::size_t size = 0);

// An M2, and a minimal driver for it, in steps that a test can spoil. Its offsets are written out
// again so that a slip in the model's shows. The job adds two tensors of 64 numbers.
class M2Bench : public Board {
 public:
  enum Register : std::uint32_t {
    kRvbar = 0x1050000,
    kCpuControl = 0x1400044,
    kCpuStatus = 0x1400048,
    kScratch0 = 0x1840048,
    kScratch1 = 0x184004c,
    kScratch3 = 0x1840054,
    kScratch6 = 0x1840060,
    kScratch7 = 0x1840064,
    kRing = 0x1844000,
    kPending = 0x184c000,
    kAck = 0x1850000,
  };
  enum Channel : unsigned { kTerminal = 0, kIo = 1, kSharedMalloc = 5, kIoT2H = 6 };
  static constexpr std::uint32_t kSignal = 0x08042006, kNoId = 0xffffffff;
  static constexpr Address kImage = 0xff800000, kIpc = 0xff7a0000, kPool = 0xff7c0000;
  static constexpr Address kHeap = 0xfc000000, kCommand = 0xfbf00000, kSections = 0xfa000000;
  static constexpr Address kInputA = 0xf9000000, kInputB = 0xf9010000, kOutput = 0xf9020000;

  struct Event {
    Address address;
    std::uint64_t size;
    Bytes bytes;
  };

  explicit M2Bench(const std::string& soc, std::size_t mebibytes = 40);

  std::uint32_t read(std::uint32_t offset) { return read_at(block + offset); }
  void write(std::uint32_t offset, std::uint32_t value) { write_at(block + offset, value); }
  void write_dart(unsigned index, std::uint32_t offset, std::uint32_t value);
  void invalidate();
  void power_up();
  void power_down();

  std::uint64_t& entry(Address address);
  void map(Address address, std::uint64_t size);  // to zeroed memory
  void map_page(Address address, Address physical);
  Address physical(Address address) { return (entry(address) & ~0x3ffULL) << 4; }
  std::uint64_t& word(Address address);
  void store(Address address, const Bytes& bytes);
  Bytes fetch(Address address, std::size_t size);

  // The boot, in order.
  void stage();
  void set_up();
  bool release();  // whether READY came
  void give_memory();
  bool wake();  // whether DONE came
  void mark_slots_idle();
  bool finish();  // whether the firmware cleared SCRATCH3
  bool boot();    // all of them, from power-up
  bool stop();    // whether STOPPED came

  Address slot(Channel channel, int distance = 0);
  void post(const Bytes& bytes);  // without the doorbell
  void serve_memory();
  std::optional<Bytes> await_reply();
  std::optional<Bytes> send(const Bytes& bytes);
  std::vector<Event> take(Channel channel);
  std::vector<std::uint32_t> event_states();
  std::string log();

  void make_sections(unsigned tasks = 1);
  Bytes load_command();  // and stores the sections
  static Bytes call_command();
  bool load();  // and create a process
  bool sum_is_right();

  bool t8112;
  Address gates, power_page, entry_address;
  std::uint32_t cpu_domain;
  std::map<unsigned, Bytes> sections;
  std::function<void(Address slot)> spoil_answer;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> requests;  // words 1 and 2
  std::vector<Address> frees;

 private:
  Address allocate();
  void patch(Bytes& image) const;
  void step(Channel channel) { ++cursors_[channel]; }

  std::string soc_;
  std::vector<std::uint32_t> domains_;
  std::map<Channel, unsigned> cursors_;
  Address next_page_ = FakeHost::kRamStart + kPage, next_block_ = 0;
  std::size_t sent_size_ = 0;
};

}  // namespace ane::vm::test
