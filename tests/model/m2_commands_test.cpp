// SPDX-License-Identifier: MIT
// The rings and commands of the M2 family's firmware, and what can be injected into them.
#include <gtest/gtest.h>

#include "tests/model/m2_bench.hpp"

namespace ane::vm::test {
namespace {

using States = std::vector<std::uint32_t>;

class Firmware : public testing::Test, public M2Bench {
 protected:
  explicit Firmware(const std::string& soc = "t6021", std::size_t mebibytes = 48)
      : M2Bench(soc, mebibytes) {
    EXPECT_TRUE(boot()) << status("hang_reason");
  }
  void TearDown() override { EXPECT_EQ(machine.report(), ""); }

  void reboot() {
    power_down();
    make_sections();
    spoil_answer = nullptr;
    ASSERT_TRUE(boot()) << status("hang_reason");
  }

  static Bytes config_get() { return command(3, {0, 0}); }

  void expect_reason(const std::string& cause) const {
    EXPECT_NE(status("hang_reason").find(cause), std::string::npos)
        << "expected '" << cause << "', but the reason is " << status("hang_reason");
  }

  void expect_fatal(const Bytes& bytes, const std::string& cause) {
    EXPECT_FALSE(send(bytes)) << cause;
    expect_reason(cause);
    EXPECT_EQ(status("firmware_running"), "0") << cause;
    reboot();
  }

  // Gives the states of the call's events.
  States call(const std::string& injection = "") {
    machine.command(injection);
    EXPECT_TRUE(send(call_command())) << status("hang_reason");
    wait(1000);
    return event_states();
  }
};

class T8112Firmware : public Firmware {
 protected:
  T8112Firmware() : Firmware("t8112") {}
};

class RoomyFirmware : public Firmware {
 protected:
  RoomyFirmware() : Firmware("t6021", 168) {}
};

TEST_F(Firmware, ConfigGetComesAfterNineAllocations) {
  EXPECT_EQ(send(config_get()), command(3, {24'000'000, 0}));
  EXPECT_EQ(requests.size(), 9);
  EXPECT_EQ(word(slot(kIo, -1)), kCommand | 1);
  EXPECT_EQ(word(slot(kIo, -1) + 8), 0x10);
  EXPECT_EQ(word(slot(kIo, -1) + 16), 0);
  EXPECT_NE(log().find("13.5"), std::string::npos);
}

TEST_F(Firmware, WaitsForEverForMemory) {
  post(config_get());
  write(kRing, 1 << kIo);
  wait(10'000'000);
  EXPECT_EQ(word(slot(kIo)), kCommand);
  EXPECT_TRUE(await_reply());
}

TEST_F(Firmware, SeesOnlyTheNextSlotAndOnlyAfterTheDoorbell) {
  post(config_get());
  EXPECT_FALSE(await_reply());
  write(kRing, 1 << kIo);
  EXPECT_TRUE(await_reply());
  word(slot(kIo, -1)) = kCommand;
  write(kRing, 1 << kIo);
  wait(1000);
  EXPECT_EQ(word(slot(kIo, -1)), kCommand);
  EXPECT_EQ(status("commands"), "1");
}

TEST_F(Firmware, TheLineIsHighUntilAcknowledged) {
  ASSERT_TRUE(send(config_get()));
  EXPECT_EQ(read(kPending), 0b100011);
  write(kAck, 0b100001);
  EXPECT_TRUE(host.lines[0]);
  write(kAck, 0b10);
  EXPECT_FALSE(host.lines[0]);
  machine.command("irq-line dead");
  ASSERT_TRUE(send(config_get()));
  EXPECT_EQ(read(kPending), 0b10);
  EXPECT_FALSE(host.lines[0]);
}

TEST_F(Firmware, ChecksTheMemoryThatItIsGiven) {
  const std::pair<const char*, std::function<void(Address)>> mistakes[] = {
      {"no handle", [&](Address at) { word(at + 16) = 0; }},
      {"does not start a page", [&](Address at) { word(at) += 64; }},
      {"not zeroed", [&](Address at) { word(word(at) - 1) = 1; }},
      {"overlaps the heap", [&](Address at) { word(at) = kHeap | 1; }},
      {"faults", [&](Address at) { word(at) = 0x1000'0001; }},
      {"below 4 GiB", [&](Address at) { word(at) |= 1ULL << 32; }}};
  for (const auto& [cause, mistake] : mistakes) {
    spoil_answer = mistake;
    expect_fatal(config_get(), cause);
  }
}

TEST_F(Firmware, ControlCommands) {
  EXPECT_EQ(send(command(0x04, {1})), command(0x04, {0}));
  EXPECT_EQ(send(command(0x04, {0})), command(0x04, {1}));
  EXPECT_EQ(send(command(0x26, {0})), command(0x26, {0x300000}));
  EXPECT_EQ(send(command(0x22, {}, 0x64)),
            command(0x22, {0xf0, 0x1f0, 0x20, 0x20, 0x80, 0x10, 1}, 0x64));
  for (const Bytes& harmless : {command(0x11), command(0x25, {9}), command(0x1f, {0, 0x10aa, 1}),
                                command(0x23, {}, 0x28), command(0x20a), command(0x7777, {1})}) {
    EXPECT_EQ(send(harmless), harmless);
  }
  EXPECT_NE(log().find("property 0x10aa"), std::string::npos);
}

TEST_F(Firmware, CommandsThatHangIt) {
  expect_fatal(command(3, {0}), "CONFIG_GET: its length is 0xc");
  expect_fatal(Bytes(4), "cannot be 0x4 bytes");
  expect_fatal(command(0x01, {0}), "STOP");
  expect_fatal(command(0x02), "RESET");
  expect_fatal(command(0x0c), "SET_SNE_PMU_BASE");
  expect_fatal(command(0x29, {0, 0}), "SET_SNE_PMU_BASE2");
  expect_fatal(command(0x2e, {0, 0}), "ANE_DEFAULT_SETTING_SET");
  expect_fatal(command(0x28), "has not started");
  for (const std::uint16_t id : {0x27, 0x2a, 0x205}) {
    ASSERT_TRUE(send(command(id)));
    expect_fatal(command(id), id == 0x27 ? "started already" : "sent before");
  }
  ASSERT_TRUE(load());
  expect_fatal(command(0x25, {9}), "a program is loaded");
  ASSERT_TRUE(load());
  expect_fatal(command(0x201, {0}), "still has a process");
  expect_fatal(command(0x202, {0, kNoId}), "no such program");
}

TEST_F(Firmware, AnAssertionIsLoggedAndLooksIdle) {
  EXPECT_FALSE(send(command(3)));
  EXPECT_NE(log().find("assertion failed: CONFIG_GET"), std::string::npos);
  EXPECT_EQ(read(kCpuStatus), 0x28);
}

TEST_F(Firmware, AZeroedSlotHaltsIt) {
  word(slot(kIo)) = 0;
  write(kRing, 1 << kIo);
  wait(100);
  expect_reason("address 0");
}

struct Damage {
  unsigned section;  // 0 for the command
  std::size_t offset;
  std::uint32_t value;
  const char* cause;
};

TEST_F(Firmware, LoadChecksEverySection) {
  constexpr Damage kDamage[] = {
      {0, 0x000, 1, "LOAD_PROGRAM: the field at 0x0"},
      {0, 0x038, 0, "kernel section is missing"},
      {0, 0x058, 0, "kernel section is empty"},
      {0, 0x050, kSections + 0x20040, "does not start a page"},
      {0, 0x054, 1, "below 4 GiB"},
      {0, 0x0f8, 1, "unused byte at 0xf8"},
      {0, 0x1b8, 0, "field at 0x1b8"},
      {1, 0x004, 17, "generic section: the field at 0x4"},
      {1, 0x204, 0, "1 to 512"},
      {1, 0x20c, 2, "id 2 or 3"},
      {1, 0x20c, 6, "one id"},
      {1, 0x210, 7, "above 6"},
      {1, 0x218, 2, "direction"},
      {3, 0x010, 0, "is empty"},
      {4, 0x000, 2, "operation section: the field at 0x0"},
      {4, 0x00c, 129, "128 pairs"},
      {4, 0x010, 61, "above 60"},
      {4, 0x010, 5, "two targets"},
      {4, 0x014, 9, "not declared"},
      {5, 0x034, 0, "procedure section"},
      {7, 0x00c, 2, "text-property section: the field at 0xc"},
      {7, 0x020, 2, "text-property section: the field at 0x20"},
  };
  for (const auto& [section, offset, value, cause] : kDamage) {
    if (section != 0) poke(sections[section], offset, value);
    Bytes bytes = load_command();
    if (section == 0) poke(bytes, offset, value);
    expect_fatal(bytes, cause);
  }
}

TEST_F(Firmware, ACallChecksItsFields) {
  constexpr Damage kDamage[] = {
      {0, 0x08, 1, "no such program"}, {0, 0x0c, 1, "no such process"},
      {0, 0x10, 1, "byte at 0x10"},    {0, 0x18, 1, "priority"},
      {0, 0x28, 2, "its length"},      {0, 0x28, 65, "more than 64"},
      {0, 0x64, 6, "field at 0x64"},   {0, 0x80, 0x3fff, "smaller"},
      {0, 0x7c, 1, "below 4 GiB"},     {3, 0x14, 0x7777, "text section changed"},
  };
  for (const auto& [section, offset, value, cause] : kDamage) {
    ASSERT_TRUE(load());
    Bytes bytes = call_command();
    poke(section == 0 ? bytes : sections[section], offset, value);
    load_command();
    expect_fatal(bytes, cause);
  }
}

TEST_F(Firmware, ACallIsAcknowledgedLongBeforeItsResults) {
  ASSERT_TRUE(load());
  EXPECT_EQ(requests.back(), std::pair(std::uint64_t{0x200000}, std::uint64_t{0x45585050}));
  ASSERT_TRUE(send(call_command()));
  EXPECT_FALSE(sum_is_right());
  EXPECT_EQ(status("busy"), "1");
  EXPECT_EQ(read(0x1c20804 + 5 * 0x2c), 0x70);
  wait(40);
  EXPECT_TRUE(sum_is_right());
  const std::vector<Event> events = take(kIoT2H);
  ASSERT_EQ(events.size(), 2);
  for (const std::uint32_t state : {0, 1}) {
    Bytes expected = command(0x300, {0xadd0, 0, 0, 0, 0, state}, 0x28);
    poke(expected, 0, 0x00040004 + state * 0x00010001);
    EXPECT_EQ(events[state].bytes, expected);
  }
  EXPECT_EQ(status("jobs_finished"), "1");
}

TEST_F(T8112Firmware, RunsSeveralTasksThenUnloads) {
  make_sections(3);
  ASSERT_TRUE(load());
  EXPECT_EQ(call(), (States{0, 1}));
  EXPECT_TRUE(sum_is_right());
  ASSERT_TRUE(send(command(0x203, {0, 0})));
  ASSERT_TRUE(send(command(0x201, {0})));
  EXPECT_EQ(status("programs_loaded"), "0");
  EXPECT_TRUE(frees.empty()) << "the free trails the answer";
  wait(1000);
  serve_memory();
  EXPECT_EQ(frees.size(), 1);
  entry(kSections + 0x30000) = entry(kOutput) = 0;
  invalidate();
  EXPECT_TRUE(load());
}

TEST_F(T8112Firmware, ANinthProgramHangsIt) {
  for (unsigned id = 0; id < 8; ++id) ASSERT_TRUE(send(load_command()));
  expect_fatal(load_command(), "ninth");
}

TEST_F(RoomyFirmware, RefusesPolitelyWhenFull) {
  const Bytes bytes = load_command();
  for (std::uint32_t id = 0; id <= 256; ++id) {
    ASSERT_EQ(word_in(send(bytes).value_or(Bytes()), 0x1b8), id < 256 ? id : kNoId);
  }
  for (std::uint32_t id = 0; id <= 496; ++id) {
    ASSERT_EQ(send(command(0x202, {0, kNoId})), command(0x202, {0, id < 496 ? id : kNoId}));
  }
  ASSERT_TRUE(send(command(0x201, {7})));
  EXPECT_EQ(word_in(send(bytes).value_or(Bytes()), 0x1b8), 7);
}

TEST_F(Firmware, BadTextLoadsAndThenNeverFinishes) {
  const auto expect_stuck = [this](const char* cause) {
    ASSERT_TRUE(load());
    EXPECT_EQ(call(), States{0});
    expect_reason(cause);
    reboot();
  };
  poke<std::uint32_t>(sections[3], 0x18, 0x22);
  expect_stuck("chain mark 0x22, not 0x2a");
  sections[3].resize(0x80);
  poke<std::uint32_t>(sections[7], 0x20, 0x80);
  expect_stuck("ends inside task 0");
  poke<std::uint32_t>(sections[4], 0x10, 9);
  expect_stuck("slot 4");
  set_domain(0x4030, false);
  expect_stuck("power domains");
}

TEST_F(Firmware, EventsWaitForRoomInTheirRing) {
  ASSERT_TRUE(load());
  machine.command("duration 0");
  for (unsigned index = 0; index < 40; ++index) ASSERT_TRUE(send(call_command()));
  const std::vector<Event> events = take(kIoT2H);
  ASSERT_EQ(events.size(), 80);
  EXPECT_EQ(word_in(events.back().bytes, 0), 83 * 0x10001);
}

TEST_F(Firmware, AHungCallHoldsUpLaterOnes) {
  ASSERT_TRUE(load());
  EXPECT_EQ(call("hang"), States{0});
  for (unsigned index = 1; index < 32; ++index) EXPECT_EQ(call(), States{});
  EXPECT_TRUE(send(config_get()));
  EXPECT_EQ(status("jobs_hung"), "1");
  expect_fatal(call_command(), "32 calls");
  ASSERT_TRUE(load());
  call("hang");
  expect_fatal(command(0x203, {0, 0}), "has not finished");
}

TEST_F(Firmware, AFaultStillFinishes) {
  ASSERT_TRUE(load());
  EXPECT_EQ(call("fault"), (States{0, 1}));
  EXPECT_EQ(read_at(dart(2) + 0x170), kOutput);
  EXPECT_TRUE(host.lines[1]);
  entry(kInputB) |= 8;
  invalidate();
  EXPECT_EQ(call(), (States{0, 1}));
  EXPECT_EQ(read_at(dart(1) + 0x100), 0x80000020);
  EXPECT_EQ(word(kOutput), 0);
  EXPECT_EQ(status("jobs_faulted"), "2");
  EXPECT_EQ(status("jobs_finished"), "0");
}

TEST_F(Firmware, FinishEventsGoAstray) {
  ASSERT_TRUE(load());
  EXPECT_EQ(call("lose-event"), States{0});
  EXPECT_TRUE(sum_is_right());
  EXPECT_EQ(call("twice"), (States{0, 1, 1}));
  EXPECT_EQ(call("late-event"), States{0});
  wait(1100);
  EXPECT_EQ(event_states(), States{1});
  EXPECT_EQ(call("crash"), States{0});
  EXPECT_FALSE(send(config_get()));
  EXPECT_EQ(status("jobs_hung"), "1");
  EXPECT_EQ(status("injections_fired"), "4");
}

TEST_F(Firmware, RingEntriesLie) {
  ASSERT_TRUE(load());
  machine.command("duration 0\ncorrupt\ncorrupt length\ncorrupt reply\ncorrupt request");
  ASSERT_TRUE(send(call_command()));
  EXPECT_EQ(entry(take(kIoT2H).at(1).address), 0);
  ASSERT_TRUE(send(call_command()));
  EXPECT_GT(take(kIoT2H).at(1).size, 0xff00'0000);
  EXPECT_EQ(call(), (States{0, 1}));
  EXPECT_NE(word(slot(kIo, -1)), kCommand | 1);
  EXPECT_NE(word(slot(kIo, -1) + 8), 0xf0);
  EXPECT_FALSE(send(call_command()));
  EXPECT_GT(word(slot(kSharedMalloc) + 8), 0xff00'0000);
}

TEST_F(Firmware, RepliesComeLateOrNever) {
  machine.command("late-reply 3 1500\nno-reply 0x11");
  ASSERT_TRUE(load());
  EXPECT_EQ(status("injections_pending"), "2");
  EXPECT_FALSE(send(config_get()));
  EXPECT_TRUE(await_reply());
  EXPECT_FALSE(send(command(0x11)));
  wait(10'000'000);
  EXPECT_FALSE(await_reply());
  EXPECT_EQ(status("injections_fired"), "2");
  EXPECT_THROW(machine.command("no-reply"), std::invalid_argument);
  EXPECT_THROW(machine.command("corrupt all"), std::invalid_argument);
}

TEST_F(Firmware, RecoveryCanFail) {
  ASSERT_TRUE(load());
  call("recovery fails\nhang");
  reboot();
  ASSERT_TRUE(load());
  EXPECT_EQ(call(), States{0});
}

TEST(M1, RefusesInjectionsForAFirmware) {
  Bench bench("t8103");
  for (const char* injection : {"crash", "twice", "corrupt", "no-reply 3", "late-reply 3"}) {
    EXPECT_THROW(bench.machine.command(injection), std::invalid_argument) << injection;
  }
}

}  // namespace
}  // namespace ane::vm::test
