// SPDX-License-Identifier: MIT
#include <array>
#include <cstring>

#include "tests/uapi/support/driver.hpp"

namespace ane::uapi {
namespace {

class Query : public SessionTest {
 protected:
  Query() { room.fill(0xAA); }
  int query() { return client.call(DRM_IOCTL_ANE_QUERY, args); }

  std::array<std::uint8_t, 2 * sizeof(drm_ane_device_info)> room{};
  drm_ane_query args{DRM_ANE_QUERY_DEVICE, 0, sizeof room, 0, address_of(room.data())};
};

TEST_F(Query, BadType) {
  args.type = 1000;
  EXPECT_EQ(query(), EINVAL);
}

TEST_F(Query, BadFlags) {
  args.flags = kBadFlag;
  EXPECT_EQ(query(), EINVAL);
}

TEST_F(Query, BadPad) {
  args.pad = 1;
  EXPECT_EQ(query(), EINVAL);
}

TEST_F(Query, BadPointer) {
  args.pointer = kBadPointer;
  EXPECT_EQ(query(), EFAULT);
}

TEST_F(Query, UnknownIoctl) {
  EXPECT_EQ(client.call(DRM_IOWR(DRM_COMMAND_END - 1, drm_ane_query), args), EINVAL);
}

TEST_F(Query, SizeZeroOnlyAsksForTheSize) {
  args.size = 0;
  args.pointer = 0;
  EXPECT_EQ(query(), 0);
  EXPECT_EQ(args.size, sizeof(drm_ane_device_info));
}

TEST_F(Query, WritesNoMoreThanThereIsRoomFor) {
  const drm_ane_device_info info = client.info();
  args.size = 8;
  ASSERT_EQ(query(), 0);
  EXPECT_EQ(args.size, sizeof info);
  EXPECT_EQ(std::memcmp(room.data(), &info, 8), 0);
  EXPECT_EQ(room[8], 0xAA);
}

TEST_F(Query, DescribesTheDevice) {
  const drm_ane_device_info info = client.info();
  EXPECT_EQ(info.soc, std::stoul(soc().substr(1), nullptr, 16));
  EXPECT_EQ(info.generation, on_m2() ? 14U : 13U);
  EXPECT_EQ(info.slot_count, on_m2() ? 61U : 32U);
  EXPECT_EQ((info.flags & DRM_ANE_DEVICE_CACHED) == 0, on_m2());
  EXPECT_EQ(info.pad, 0U);
  EXPECT_EQ(info.flags & DRM_ANE_DEVICE_WEDGED, 0U);
  EXPECT_EQ(std::to_string(info.job_timeout_ms), read_line(parameter("job_timeout_ms")));
  EXPECT_LE(info.max_submit_jobs, info.max_queued_jobs);
  // Or a full queue could push out the result of its own first job.
  EXPECT_GE(info.result_count, info.max_queued_jobs);
  EXPECT_GT(info.address_space_size, 3ULL << 30);
  EXPECT_LE(info.address_space_size, on_m2() ? 1ULL << 32 : 0xe0000000);
}

TEST_F(Query, OffersSyncobjsAndPrime) {
  for (const std::uint64_t capability :
       {DRM_CAP_SYNCOBJ, DRM_CAP_SYNCOBJ_TIMELINE, DRM_CAP_PRIME}) {
    drm_get_cap answer{capability, 0};
    EXPECT_EQ(client.call(DRM_IOCTL_GET_CAP, answer), 0);
    EXPECT_NE(answer.value, 0U) << capability;
  }
}

}  // namespace
}  // namespace ane::uapi
