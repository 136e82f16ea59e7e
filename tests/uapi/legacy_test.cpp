// SPDX-License-Identifier: MIT
#include <sys/time.h>

#include <array>
#include <csignal>
#include <cstring>

#include "tests/uapi/support/driver.hpp"

namespace ane::uapi {
namespace {

// Programs in the field were compiled with these numbers.
static_assert(DRM_IOCTL_ANE_GET_CAPS == 0xc0206440 && DRM_IOCTL_ANE_BO_INIT == 0xc0186441 &&
              DRM_IOCTL_ANE_BO_FREE == 0xc0086442 && DRM_IOCTL_ANE_SUBMIT == 0xc0986443);
static_assert(offsetof(drm_ane_submit, handles) == 16 &&
              offsetof(drm_ane_submit, btsp_handle) == 144 &&
              offsetof(drm_ane_bo_init, offset) == 16);

using Legacy = SessionTest;

class LegacySubmit : public SessionTest {
 protected:
  LegacySubmit() { require_m1("SUBMIT is refused"); }

  // Sets a field, submits, and puts the field back.
  template <typename Field>
  int submit_with(Field& field, std::type_identity_t<Field> value) {
    const Field old = std::exchange(field, value);
    const int error = legacy.submit();
    field = old;
    return error;
  }

  LegacyModel legacy{client, increment()};
  drm_ane_submit& args = legacy.args;
};

TEST_F(Legacy, IsFoundByNameAndMajorVersion) {
  drm_version version{};
  ASSERT_EQ(client.call(DRM_IOCTL_VERSION, version), 0);
  std::string name(version.name_len, ' ');
  version.name = name.data();
  version.date_len = version.desc_len = 0;
  ASSERT_EQ(client.call(DRM_IOCTL_VERSION, version), 0);
  EXPECT_EQ(name, "ane");
  EXPECT_EQ(version.version_major, on_m2() ? 2 : 1);
}

TEST_F(Legacy, GetCapsBadFlagsAndPad) {
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_GET_CAPS, drm_ane_get_caps{1, 0, 0, 0, 0, 0, 0, 0}), EINVAL);
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_GET_CAPS, drm_ane_get_caps{0, 0, 0, 0, 0, 0, 0, 1}), EINVAL);
}

TEST_F(Legacy, GetCaps) {
  using Words = std::array<std::uint32_t, 8>;
  Words caps{0, 9, 9, 9, 9, 9, 9, 0};
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_GET_CAPS, caps), 0);
  EXPECT_EQ(caps, (on_m2() ? Words{0, 32, 2, 14, 24, 24, 32, 0} : Words{0, 32, 1, 13, 0, 0, 0, 0}));
}

TEST_F(Legacy, IoctlsOfLaterChipsAreRefused) {
  using Zeros = std::array<std::uint64_t, 4>;
  for (unsigned index = on_m2() ? 0x08 : 0x04; index < DRM_ANE_QUERY; ++index) {
    EXPECT_EQ(client.call(DRM_IOWR(DRM_COMMAND_BASE + index, Zeros), Zeros{}), EINVAL) << index;
  }
}

TEST_F(Legacy, BoInitRefusals) {
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_BO_INIT, drm_ane_bo_init{0, 1, kPage, 0}), EINVAL);
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_BO_INIT, drm_ane_bo_init{0, 0, 0, 0}), EINVAL);
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_BO_INIT, drm_ane_bo_init{0, 0, 1ULL << 32, 0}), ENOSPC);
}

TEST_F(Legacy, BoInitKeepsTheSizeAndZeroesTheMemory) {
  drm_ane_bo_init init{0, 0, kPage + 100, 0};
  ASSERT_EQ(client.call(DRM_IOCTL_ANE_BO_INIT, init), 0);
  EXPECT_NE(init.handle, 0U);
  EXPECT_EQ(init.size, kPage + 100);
  EXPECT_TRUE(Buffer::map(client.fd(), init.offset, init.size, init.handle).is_zero());
}

TEST_F(Legacy, BoFree) {
  LegacyModel legacy(client, increment());
  const std::uint32_t handle = legacy.input.handle;
  // On the M2 family an earlier library leaves stack bytes in the padding.
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_BO_FREE, drm_ane_bo_free{handle, 1}), on_m2() ? 0 : EINVAL);
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_BO_FREE, drm_ane_bo_free{handle, 0}), on_m2() ? EINVAL : 0);
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_BO_FREE, drm_ane_bo_free{handle, 0}), EINVAL);
  EXPECT_EQ(legacy.submit(), EINVAL);
}

TEST_F(LegacySubmit, BadPad) { EXPECT_EQ(submit_with(args.pad, 1), EINVAL); }

TEST_F(LegacySubmit, BadHandles) {
  for (std::uint32_t* handle : {&args.handles[0], &args.handles[kInputSlot], &args.btsp_handle}) {
    EXPECT_EQ(submit_with(*handle, 0), EINVAL);
    EXPECT_EQ(submit_with(*handle, kBadHandle), EINVAL);
  }
  EXPECT_EQ(submit_with(args.handles[DRM_ANE_TILE_COUNT - 1], kBadHandle), EINVAL);
  EXPECT_EQ(submit_with(args.handles[kWeightSlot], input.handle), EINVAL);
}

TEST_F(LegacySubmit, BadStreamSize) {
  for (const std::uint64_t size :
       {std::uint64_t{0}, kPage, (std::uint64_t{1} << 32) + args.td_size, UINT64_MAX}) {
    EXPECT_EQ(submit_with(args.tsk_size, size), EINVAL) << size;
  }
}

TEST_F(LegacySubmit, BadTaskCount) {
  for (const std::uint32_t count : {0U, 2U, 0x10000U, 0x10001U}) {
    EXPECT_EQ(submit_with(args.td_count, count), EINVAL) << count;
  }
}

TEST_F(LegacySubmit, BadTaskSize) {
  for (const std::uint32_t size : {0U, args.td_size - 2, std::uint32_t{kPage} + 4, 0x40004U}) {
    EXPECT_EQ(submit_with(args.td_size, size), EINVAL) << size;
  }
}

TEST_F(LegacySubmit, UnsizedNeedsPrivilege) {
  const auto policy = set_file(parameter("allow_unsized"), "0");
  legacy.load(distant_copy(Sizing::kUnsized, 0, 0));
  as_user([&] { EXPECT_EQ(legacy.submit(), EPERM); });
}

TEST_F(LegacySubmit, WeightsMustFitInTheCommandBuffer) {
  LegacyModel weighted(client, weighted_increment(1));
  weighted.args.tsk_size = kPage - 64;
  EXPECT_EQ(weighted.submit(), EINVAL);
}

TEST_F(LegacySubmit, TheOutputIsThereOnReturnAndItsPaddingStaysZero) {
  as_user([&] { EXPECT_EQ(legacy.submit(), 0); });
  EXPECT_EQ(legacy.output.read(), kSeed + 1);
  EXPECT_TRUE(legacy.output.is_zero(kTensorBytes));
}

TEST_F(LegacySubmit, OneBufferIsBothCommandsAndBootstrap) {
  legacy.command.data()[2] = DRM_ANE_FIFO_NID;
  EXPECT_EQ(submit_with(args.btsp_handle, legacy.command.handle), 0);
  EXPECT_EQ(legacy.output.read(), kSeed + 1);
}

TEST_F(LegacySubmit, TheBootstrapCopyIsTheOneThatRuns) {
  legacy.bootstrap.copy_in(increment(1, 4).stream);
  EXPECT_EQ(legacy.submit(), 0);
  EXPECT_EQ(legacy.output.read(), kSeed + 4);
  legacy.bootstrap.copy_in(distant_copy(Sizing::kSized, 0, kPage).stream);
  EXPECT_EQ(legacy.submit(), EINVAL);
}

TEST_F(LegacySubmit, DescriptorsMayBeRewrittenBetweenCalls) {
  LegacyModel longer(client, increment(3));
  EXPECT_EQ(longer.submit(), 0);
  longer.command.copy_in(increment(3, 6).stream);
  EXPECT_EQ(longer.submit(), 0);
  EXPECT_EQ(longer.output.read(), kSeed + 6);
  longer.command.copy_in(breaking(DRM_ANE_RULE_REGISTER).stream);
  EXPECT_EQ(longer.submit(), EINVAL);
}

TEST_F(LegacySubmit, DescriptorsRewrittenDuringACallAreNotUsed) {
  const Gate gate;
  LegacyModel longer(client, increment(3));
  // An implicit fence holds the call between validation and the engine.
  client.submit({Job(program, input, longer.output).after(gate.in(client))});
  const std::int64_t queued = value_of(idle_resources(), "jobs_queued");
  Child caller([&] { EXPECT_EQ(longer.submit(), 0); });
  ASSERT_TRUE(eventually([&] { return state("jobs_queued") > queued; }));
  longer.load(increment(3, 8));
  gate.open();
  EXPECT_TRUE(caller.join());
  EXPECT_EQ(longer.output.read(), kSeed + 1);
}

TEST_F(LegacySubmit, WeightsMayBeRewrittenBetweenCalls) {
  LegacyModel weighted(client, weighted_increment(2));
  EXPECT_EQ(weighted.submit(), 0);
  EXPECT_EQ(weighted.output.read(), kSeed + 2);
  weighted.load(weighted_increment(9));
  EXPECT_EQ(weighted.submit(), 0);
  EXPECT_EQ(weighted.output.read(), kSeed + 9);
}

TEST_F(LegacySubmit, WeightsStartAtTheNextMultipleOf16) {
  for (const std::size_t extra : {4, 13, 20, 36}) {
    Image image = weighted_increment(2);
    image.stream.resize(image.stream.size() + extra);
    LegacyModel weighted(client, image);
    EXPECT_EQ(weighted.submit(), 0) << extra;
    EXPECT_EQ(weighted.output.read(), kSeed + 2) << extra;
  }
}

TEST_F(LegacySubmit, InputAndOutputMayBeSwapped) {
  for (int round = 0; round < 4; ++round) {
    ASSERT_EQ(legacy.submit(), 0);
    std::swap(args.handles[kInputSlot], args.handles[kOutputSlot]);
  }
  EXPECT_EQ(legacy.input.read(), kSeed + 4);
}

TEST_F(LegacySubmit, TensorsMayBeOnAnyIndexInEitherOrder) {
  for (const auto& [from, to] : {std::pair{4U, 5U}, {31U, 4U}, {7U, 31U}}) {
    LegacyModel moved(client, between(from, to));
    moved.args.handles[kInputSlot] = moved.args.handles[kOutputSlot] = 0;
    moved.args.handles[from] = moved.input.handle;
    moved.args.handles[to] = moved.output.handle;
    EXPECT_EQ(moved.submit(), 0);
    EXPECT_EQ(moved.output.read(), kSeed + 1) << from << " to " << to;
  }
}

TEST_F(LegacySubmit, ASmallerCountRunsPartOfTheProgram) {
  LegacyModel partial(client, staircase(3));
  partial.args.td_count = 1;
  EXPECT_EQ(partial.submit(), 0);
  EXPECT_EQ(partial.output.read(), kSeed + 1);
  EXPECT_TRUE(partial.output.is_zero(kTensorBytes));
  partial.args.td_count = 3;
  EXPECT_EQ(partial.submit(), 0);
  EXPECT_EQ(partial.output.read(2 * kTensorBytes), kSeed + 3);
}

TEST_F(LegacySubmit, SignalsDoNotInterruptTheCall) {
  const auto duration = model::job_duration_ms(100);
  Child child([&] {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often{{0, 5000}, {0, 5000}};
    setitimer(ITIMER_REAL, &often, nullptr);
    EXPECT_EQ(legacy.submit(), 0);
    EXPECT_EQ(legacy.output.read(), kSeed + 1);
  });
  EXPECT_TRUE(child.join());
}

TEST_F(LegacySubmit, AClientMayExitWithoutFreeing) {
  const std::string before = idle_resources();
  as_user([] {
    const Client own;
    EXPECT_EQ(LegacyModel(own, increment()).submit(), 0);
  });
  EXPECT_TRUE(eventually([&] { return resources() == before; })) << resources();
}

}  // namespace
}  // namespace ane::uapi
