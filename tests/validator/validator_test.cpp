// SPDX-License-Identifier: MIT
#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <random>

#include "kernel/ane_validate.h"
#include "kernel/ane_validate_regs.h"
#include "tests/support/corpus.hpp"
#include "tests/support/tracer.hpp"

namespace ane::test {
namespace {

using isa::Field;
using isa::Generation;
using Tasks = std::vector<isa::Task>;

constexpr Generation kGenerations[] = {Generation::kH13, Generation::kH14};

struct Checked {
  ane_footprint footprint;
  isa::Stream sealed;

  std::uint32_t rule() const { return footprint.verdict.rule; }
};

Checked validate(Generation generation, isa::Stream stream, std::uint64_t read_only = 0) {
  static std::vector<std::uint64_t> scratch(ANE_VALIDATE_SCRATCH / 8);
  const ane_stream args{reinterpret_cast<__u32*>(stream.bytes.data()),
                        static_cast<__u32>(stream.bytes.size()),
                        stream.first_task_size,
                        stream.task_count,
                        static_cast<__u32>(generation),
                        read_only};
  ane_footprint footprint;
  ane_validate(&args, &footprint, scratch.data());
  return {footprint, std::move(stream)};
}

Checked validate(const Tasks& tasks, std::uint64_t read_only = 0) {
  return validate(tasks[0].generation(), isa::encode_stream(tasks), read_only);
}

Tasks tasks_of(const format::Program& program) {
  return format::decode_tasks(program.generation, program.procedures[0]);
}

Tasks decode(Generation generation, const isa::Stream& stream) {
  return isa::decode_stream(generation, stream.bytes, stream.first_task_size, stream.task_count);
}

void put_word(isa::Stream& stream, std::size_t offset, std::uint32_t word) {
  std::memcpy(&stream.bytes.at(offset), &word, sizeof(word));
}

std::uint32_t address_of(const ane_reg_range* ranges, unsigned reg) {
  for (; ranges->count != 0; ++ranges) {
    if (ranges->first < R_COUNT && reg - ranges->first < ranges->count) {
      return ranges->address + 4 * (reg - ranges->first);
    }
  }
  return ~0U;
}

TEST(Validator, AgreesWithTheRegisterTables) {
  const std::map<unsigned, Field> fields = {
      {R_IN_DIM, Field::kInWidth},
      {R_CH_CFG, Field::kSrc1Element},
      {R_CIN, Field::kInChannels},
      {R_COUT, Field::kOutChannels},
      {R_OUT_DIM, Field::kOutWidth},
      {R_OUT_DEPTH, Field::kOutDepth},
      {R_CONV_CFG, Field::kConvKernelWidth},
      {R_GROUP_CFG, Field::kGroupCount},
      {R_TILE_HEIGHT, Field::kTileHeight},
      {R_BROADCAST, Field::kSrc1Broadcast},
      {R_CFG, Field::kCfgTaskType},
      {R_L2_SRC_CFG, Field::kL2Src1Type},
      {R_L2_SRC1 + L2_ROW, Field::kL2Src1RowStride},
      {R_L2_SRC2 + L2_CHANNEL, Field::kL2Src2ChannelStride},
      {R_L2_RESULT_CFG, Field::kL2DstType},
      {R_L2_RESULT + L2_GROUP, Field::kL2DstGroupStride},
      {R_PE_FINAL, Field::kPeFinal},
      {R_KERNEL_CFG, Field::kWeightsSparse},
      {R_MAC_CFG, Field::kNeOperation},
      {R_SRC1_CFG, Field::kSrcEnable},
      {R_SRC1, Field::kSrc1Base},
      {R_SRC1 + DMA_ROW, Field::kSrc1RowStride},
      {R_SRC2, Field::kSrc2Base},
      {R_SRC2 + DMA_GROUP, Field::kSrc2GroupStride},
      {R_SRC1_FORMAT, Field::kSrc1Format},
      {R_SRC2_FORMAT, Field::kSrc2Format},
      {R_DST_CFG, Field::kDstEnable},
      {R_DST, Field::kDstBase},
      {R_DST + DMA_CHANNEL, Field::kDstChannelStride},
      {R_DST_FORMAT, Field::kDstFormat},
      {R_CORE_CFG, Field::kCoreEnable},
      {R_CORE_OFFSET, Field::kCoreOffset},
      {R_CORE_SIZE, Field::kCoreSize},
  };
  for (const Generation generation : kGenerations) {
    const isa::RegisterTable& table = isa::register_table(generation);
    const ane_reg_range* ranges = generation == Generation::kH13 ? ane_h13_ranges : ane_h14_ranges;
    for (const auto& [reg, field] : fields) {
      EXPECT_EQ(address_of(ranges, reg), table.find(field)->address) << isa::field_name(field);
    }
    for (const ane_reg_range* range = ranges; range->count != 0; ++range) {
      for (unsigned i = 0; i < range->count; ++i) {
        EXPECT_TRUE(table.index_of(range->address + 4 * i)) << std::hex << range->address;
      }
    }
  }
  const isa::Task blank = isa::Task::blank(Generation::kH14);
  for (const ane_reg_value& initial : ane_h14_defaults) {
    EXPECT_EQ(blank.get_register(address_of(ane_h14_ranges, initial.reg)), initial.value);
  }
  EXPECT_EQ(ANE_CORES, isa::kCoreCount);
  EXPECT_EQ(ANE_L2_SIZE, isa::kL2Size);
  EXPECT_EQ(ANE_MAX_TASKS, isa::kMaxTasks);
}

TEST(Validator, SizesEveryCorpusProgramWithinItsBuffers) {
  ANE_SKIP_WITHOUT_CORPUS();
  for (const CorpusCase& sample : corpus_cases()) {
    SCOPED_TRACE(sample.name);
    const format::Program program = format::load_program_file(sample.program);
    const Checked checked = validate(tasks_of(program));
    ASSERT_EQ(checked.rule(), DRM_ANE_RULE_NONE);
    for (const format::Port& port : program.procedures[0].ports) {
      const drm_ane_slot& slot = checked.footprint.slots[port.slot];
      EXPECT_LE(slot.extent, port.buffer_size);
      EXPECT_EQ((slot.flags & DRM_ANE_SLOT_WRITE) != 0,
                port.direction == format::Direction::kOutput);
    }
    for (const format::Scratch& scratch : program.procedures[0].scratch) {
      EXPECT_LE(checked.footprint.slots[scratch.slot].extent, scratch.size);
      EXPECT_EQ(checked.footprint.slots[scratch.slot].flags & DRM_ANE_SLOT_INPUT, 0U);
    }
  }
}

TEST(Validator, GivesExtentAndDirection) {
  for (const Generation generation : kGenerations) {
    const Checked checked = validate(tasks_of(add_program(generation, {1, 4, 3, 40})));
    ASSERT_EQ(checked.rule(), DRM_ANE_RULE_NONE);
    for (const unsigned slot : {4, 5, 6}) {
      EXPECT_EQ(checked.footprint.slots[slot].extent, 4U * 3 * 128);
    }
    EXPECT_EQ(checked.footprint.slots[4].flags, DRM_ANE_SLOT_READ | DRM_ANE_SLOT_INPUT);
    EXPECT_EQ(checked.footprint.slots[6].flags, DRM_ANE_SLOT_WRITE);
    EXPECT_EQ(checked.footprint.slots[7].flags, 0U);
    EXPECT_EQ(validate(tasks_of(network_program(generation))).footprint.slots[3].flags,
              DRM_ANE_SLOT_READ | DRM_ANE_SLOT_WRITE);
  }
}

TEST(Validator, NamesTheTaskAndTheRule) {
  struct Breach {
    Field field;
    std::uint32_t value;
    drm_ane_rule rule;
  };
  const Breach breaches[] = {
      {Field::kDstSlot, 0, DRM_ANE_RULE_READ_ONLY},
      {Field::kDstSlot, 1, DRM_ANE_RULE_READ_ONLY},
      {Field::kDstEnable, 0, DRM_ANE_RULE_DMA},
      {Field::kSrcEnable, 0, DRM_ANE_RULE_DMA},
      {Field::kInWidth, 0, DRM_ANE_RULE_SHAPE},
      {Field::kOutHeight, 100, DRM_ANE_RULE_SHAPE},
      {Field::kConvStrideX, 0, DRM_ANE_RULE_SHAPE},
      {Field::kSrc1ChannelStride, 0xffffffc0, DRM_ANE_RULE_EXTENT},
      {Field::kCoreEnable, 0, DRM_ANE_RULE_WEIGHTS},
      {Field::kTileHeight, 0, DRM_ANE_RULE_HANG},
      {Field::kInDepth, 0, DRM_ANE_RULE_HANG},
      {Field::kDstFormat, 0, DRM_ANE_RULE_HANG},
      {Field::kL2Src1ChannelStride, 0, DRM_ANE_RULE_HANG},
      {Field::kInDepth, 3, DRM_ANE_RULE_UNSIZED},
      {Field::kCfgTaskType, 1, DRM_ANE_RULE_UNSIZED},
      {Field::kConvOutputsY, 2, DRM_ANE_RULE_UNSIZED},
      {Field::kSrcPixelOffset, 1, DRM_ANE_RULE_UNSIZED},
      {Field::kWeightsPalette, 1, DRM_ANE_RULE_UNSIZED},
      {Field::kDstFormat, 0x04002031, DRM_ANE_RULE_UNSIZED},
  };
  for (const Generation generation : kGenerations) {
    for (const Breach& breach : breaches) {
      Tasks tasks = tasks_of(network_program(generation));
      tasks.insert(tasks.begin(), tasks_of(add_program(generation))[0]);
      tasks[1].set(breach.field, breach.value);
      const drm_ane_verdict verdict = validate(tasks).footprint.verdict;
      EXPECT_EQ(verdict.rule, breach.rule) << isa::field_name(breach.field);
      EXPECT_EQ(verdict.task, 1U) << isa::field_name(breach.field);
    }
  }
}

TEST(Validator, ModesThatMayNotReduceOrMayParseOtherwiseAreNotSized) {
  const std::pair<Field, unsigned> edits[] = {{Field::kPeReduction, 1},
                                              {Field::kPeUsesSrc2, 1},
                                              {Field::kConvDepthConfig, 1},
                                              {Field::kWeightsSlot, 7}};
  for (const auto& [field, value] : edits) {
    Tasks tasks = tasks_of(network_program());
    tasks.back().set(field, value);
    EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_UNSIZED) << isa::field_name(field);
  }
}

TEST(Validator, NoSecondSourceIsSizedBesideAnInterleavedFirst) {
  for (const unsigned element : {0, ELEMENT_FP16}) {
    Tasks tasks = tasks_of(add_program());
    tasks[0].set(Field::kSrc2Element, element);
    tasks[0].set(Field::kSrc2Format, element == 0 ? FORMAT_BYTES : FORMAT_FP16);
    EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_NONE);
    tasks[0].set(Field::kSrc1Format, FORMAT_FP16_BY_8);
    EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_UNSIZED) << element;
  }
}

TEST(Validator, SaysWhichBytesAreOverwritten) {
  const isa::Shape shape{1, 2, 2, 32};
  const auto span_of = [&](std::uint64_t second_offset, std::uint64_t channel_stride) {
    isa::TaskBuilder builder;
    isa::DramTensor second(5, shape, second_offset);
    second.strides.c = channel_stride;
    builder.copy({4, shape}, {5, shape, 1024});
    builder.copy({4, shape}, second);
    const ane_span span = validate(builder.tasks()).footprint.writes[5];
    return std::vector<std::uint64_t>{span.start, span.end, span.gaps};
  };
  EXPECT_EQ(span_of(768, 128), (std::vector<std::uint64_t>{768, 1280, 0}));
  EXPECT_EQ(span_of(2048, 128), (std::vector<std::uint64_t>{1024, 2304, 1}));
  EXPECT_EQ(span_of(1280, 256), (std::vector<std::uint64_t>{1024, 1664, 1}));
}

TEST(Validator, ARefusalOutranksAnEarlierUnsizedTask) {
  Tasks tasks = tasks_of(network_program());
  tasks[0].set(Field::kCfgTaskType, 1);
  tasks[1].set(Field::kDstSlot, 1);
  EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_READ_ONLY);
}

TEST(Validator, ProtectsConstantsInAnySlot) {
  EXPECT_EQ(validate(tasks_of(add_program()), 1U << 6).rule(), DRM_ANE_RULE_READ_ONLY);
  EXPECT_EQ(validate(tasks_of(add_program()), 1U << 5).rule(), DRM_ANE_RULE_NONE);
}

TEST(Validator, RefusesAnAccessWithNoSlot) {
  Tasks tasks = tasks_of(add_program());
  tasks[0].set(Field::kSrc2SlotEnable, 0);
  EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_SLOT);
}

TEST(Validator, RefusesRecordsOutsideTheTaskRegisters) {
  const isa::Stream good = isa::encode_stream(tasks_of(add_program()));
  const auto with_first_record = [&](std::uint32_t word) {
    isa::Stream stream = good;
    put_word(stream, 40, word);
    return validate(Generation::kH13, stream).footprint.verdict;
  };
  const drm_ane_verdict doorbell = with_first_record(0x20008);
  EXPECT_EQ(doorbell.rule, DRM_ANE_RULE_REGISTER);
  EXPECT_EQ(doorbell.where, 0x20008U);
  EXPECT_EQ(with_first_record(0x1f802).rule, DRM_ANE_RULE_REGISTER);
  EXPECT_EQ(with_first_record(16U << 26).rule, DRM_ANE_RULE_REGISTER);

  isa::Stream cut = good;
  cut.first_task_size -= 4;
  EXPECT_EQ(validate(Generation::kH13, cut).rule(), DRM_ANE_RULE_RECORD);
  // Without its last record, of 7 registers.
  cut.first_task_size = good.first_task_size - 32;
  EXPECT_EQ(validate(Generation::kH13, cut).rule(), DRM_ANE_RULE_UNWRITTEN);
}

TEST(Validator, RefusesBrokenChains) {
  const isa::Stream good = isa::encode_stream(tasks_of(network_program()));
  for (const std::uint32_t next : {0U, 0x100U, 0x304U, 0x100000U, 0xffffff00U}) {
    isa::Stream stream = good;
    put_word(stream, 28, next);
    EXPECT_EQ(validate(Generation::kH13, stream).rule(), DRM_ANE_RULE_CHAIN) << next;
  }
  for (const Generation generation : kGenerations) {
    isa::Stream stream = isa::encode_stream(tasks_of(network_program(generation)));
    ++stream.task_count;
    EXPECT_EQ(validate(generation, stream).rule(), DRM_ANE_RULE_CHAIN);
  }
}

TEST(Validator, OnlyTheLastTaskCanAnnounceTheEnd) {
  Tasks tasks = tasks_of(network_program());
  for (isa::Task& task : tasks) task.set(Field::kTaskEvents, 0xffffff).set(Field::kTaskLast, 1);
  isa::Stream stream = isa::encode_stream(tasks);
  put_word(stream, 0, 0x02550001);
  stream.task_count = 2;

  const Tasks sealed = decode(Generation::kH13, validate(Generation::kH13, stream).sealed);
  EXPECT_EQ(sealed[0].words()[0], 0x00400000U);
  EXPECT_EQ(sealed[0].get(Field::kTaskEvents), 0x408U);
  EXPECT_EQ(sealed[1].words()[0], 0x03000001U);
  EXPECT_EQ(sealed[1].get(Field::kTaskEvents), 0x42aU);
  EXPECT_EQ(sealed[1].get(Field::kTaskNextOffset), 0U);
}

TEST(Validator, WritesTheH14ChainMarks) {
  Tasks tasks = tasks_of(network_program(Generation::kH14));
  for (isa::Task& task : tasks) task.set(Field::kTaskEvents, 0x2a);
  isa::Stream stream = isa::encode_stream(tasks);
  stream.bytes.insert(stream.bytes.begin(), 32, 0);
  stream.task_count = 3;

  const Checked checked = validate(Generation::kH14, stream);
  ASSERT_EQ(checked.rule(), DRM_ANE_RULE_NONE);
  isa::StreamReader reader(Generation::kH14, checked.sealed.bytes, 0, 3);
  EXPECT_EQ(reader.next().get(Field::kTaskEvents), 0x08U);
  EXPECT_EQ(reader.offset(), 16U);
  EXPECT_EQ(reader.next().get(Field::kTaskEvents), 0U);
  const isa::Task last = reader.next();
  EXPECT_EQ(last.get(Field::kTaskEvents), 0x22U);
  EXPECT_EQ(checked.footprint.used_size, reader.offset() + last.bytes().size());
}

TEST(Validator, H14BasesComeOnlyFromAddressRecords) {
  Tasks tasks = tasks_of(add_program(Generation::kH14));
  isa::Stream stream = isa::encode_stream(tasks);
  for (const isa::Task::Record& record : tasks[0].records()) {
    if (record.addresses[0] == 0x1508) put_word(stream, 16 + 4 * record.position, 0x8542);
  }
  EXPECT_EQ(validate(Generation::kH14, stream).rule(), DRM_ANE_RULE_REGISTER);
  tasks[0].set(Field::kDstBaseHigh, 0x100);
  EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_EXTENT);
}

// Two copies, which hand a tensor over in L2.
Tasks through_l2(const isa::Shape& written, const isa::Shape& read) {
  isa::TaskBuilder builder;
  builder.copy({4, written}, {5, written});
  builder.copy({4, read}, {5, read});
  Tasks tasks = builder.tasks();
  tasks[0].set(Field::kL2DstType, 0).set(Field::kDstEnable, 0).set(Field::kL2DstBase, 0x1000);
  tasks[0].set(Field::kL2DstChannelStride, 0x20).set(Field::kL2DstRowStride, 0x100);
  tasks[1].set(Field::kL2Src1Type, 0).set(Field::kSrcEnable, 0).set(Field::kL2Src1Base, 0x1000);
  tasks[1].set(Field::kL2Src1ChannelStride, 0x20).set(Field::kL2Src1RowStride, 0x100);
  return tasks;
}

TEST(Validator, RefusesReadsOfL2ThatWereNotWritten) {
  const isa::Shape shape{1, 3, 2, 11};
  EXPECT_EQ(validate(through_l2(shape, shape)).rule(), DRM_ANE_RULE_NONE);
  for (const isa::Shape read : {isa::Shape{1, 4, 2, 11}, {1, 3, 3, 11}, {1, 3, 2, 12}}) {
    EXPECT_EQ(validate(through_l2(shape, read)).rule(), DRM_ANE_RULE_L2_UNWRITTEN);
  }
  Tasks tasks = through_l2(shape, shape);
  tasks[1].set(Field::kL2Src1Type, 3);
  EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_L2_UNWRITTEN);
  tasks[0].set(Field::kL2DstBase, isa::kL2Size - 0x100);
  EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_L2_RANGE);
}

TEST(Validator, RefusesDenseWeightsThatAreOneLineShort) {
  isa::TaskBuilder builder;
  builder.convolution({4, {1, 32, 4, 4}}, {5, {1, 32, 4, 4}}, {.weights = seeded_tensor(1024, 1)});
  Tasks tasks = builder.tasks();
  ASSERT_EQ(validate(tasks).rule(), DRM_ANE_RULE_NONE);
  tasks[0].set(Field::kCoreSize, tasks[0].get(Field::kCoreSize, 15) - 64, 15);
  EXPECT_EQ(validate(tasks).rule(), DRM_ANE_RULE_WEIGHTS);
}

TEST(Validator, TheEngineStaysWithinWhateverItSizes) {
  std::mt19937 random(1);
  emulator::Engine engine({.threads = 1, .max_elements = 1 << 14, .max_operations = 1 << 18});
  unsigned ran = 0;
  for (const Generation generation : kGenerations) {
    const isa::Stream good = isa::encode_stream(tasks_of(network_program(generation)));
    for (int round = 0; round < 1500; ++round) {
      isa::Stream stream = good;
      for (int flips = 1 + round % 4; flips > 0; --flips) {
        stream.bytes[random() % stream.bytes.size()] ^= 1U << random() % 8;
      }
      const Checked checked = validate(generation, stream);
      if (checked.rule() != DRM_ANE_RULE_NONE) continue;

      Tracer memory;
      ran += !error_from([&] { engine.run(decode(generation, checked.sealed), memory); });
      for (unsigned slot = 0; slot < DRM_ANE_MAX_SLOTS; ++slot) {
        const drm_ane_slot& promised = checked.footprint.slots[slot];
        ASSERT_LE(memory.slots[slot].extent, promised.extent) << "round " << round;
        ASSERT_EQ(memory.slots[slot].flags & ~promised.flags, 0U) << "round " << round;
      }
    }
  }
  EXPECT_GT(ran, 100U);
}

}  // namespace
}  // namespace ane::test
