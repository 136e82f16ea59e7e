// SPDX-License-Identifier: MIT
#include "tests/uapi/support/driver.hpp"

namespace ane::uapi {
namespace {

class Submit : public SessionTest {
 protected:
  int submit() { return client.call(DRM_IOCTL_ANE_JOB_SUBMIT, valid.args); }
  int submit_with(const drm_ane_binding& extra) {
    Job spoiled = job();
    spoiled.bindings.push_back(extra);
    return client.try_submit({spoiled});
  }
  int submit_output_at(std::uint64_t offset) {
    return client.try_submit(
        {{program, {bind(kInputSlot, input), bind(kOutputSlot, output, offset)}}});
  }
  // Sets a field, submits, and puts the field back.
  template <typename Field>
  int submit_with(Field& field, std::type_identity_t<Field> value) {
    const Field old = std::exchange(field, value);
    const int error = submit();
    field = old;
    return error;
  }

  static constexpr std::uint32_t kUnusedSlot = 20;
  std::uint32_t done = client.syncobj();
  Submission valid{{job().after(client.syncobj(DRM_SYNCOBJ_CREATE_SIGNALED)).signals(done)}};
};

TEST_F(Submit, BadFlags) {
  EXPECT_EQ(submit_with(valid.args.flags, kBadFlag), EINVAL);
  EXPECT_EQ(submit_with(valid.raw[0].flags, kBadFlag), EINVAL);
  EXPECT_EQ(submit_with(valid.jobs[0].bindings[0].flags, kBadFlag), EINVAL);
  EXPECT_EQ(submit_with(valid.jobs[0].in_syncs[0].flags, kBadFlag), EINVAL);
  EXPECT_EQ(submit_with(valid.jobs[0].out_syncs[0].flags, kBadFlag), EINVAL);
  EXPECT_EQ(submit(), 0);
}

TEST_F(Submit, BadPad) {
  EXPECT_EQ(submit_with(valid.raw[0].pad, 1), EINVAL);
  EXPECT_EQ(submit_with(valid.jobs[0].bindings[0].pad, 1), EINVAL);
}

TEST_F(Submit, BadPriority) {
  EXPECT_EQ(submit_with(valid.args.priority, DRM_ANE_PRIORITY_HIGH + 1), EINVAL);
}

TEST_F(Submit, BadPointers) {
  EXPECT_EQ(submit_with(valid.args.jobs, kBadPointer), EFAULT);
  EXPECT_EQ(submit_with(valid.raw[0].bindings, kBadPointer), EFAULT);
  EXPECT_EQ(submit_with(valid.raw[0].in_syncs, kBadPointer), EFAULT);
  EXPECT_EQ(submit_with(valid.raw[0].out_syncs, kBadPointer), EFAULT);
}

TEST_F(Submit, BadHandles) {
  EXPECT_EQ(submit_with(valid.raw[0].program, kBadHandle), ENOENT);
  EXPECT_EQ(submit_with(valid.jobs[0].bindings[1].handle, kBadHandle), ENOENT);
  EXPECT_EQ(submit_with(valid.jobs[0].in_syncs[0].handle, kBadHandle), ENOENT);
  EXPECT_EQ(submit_with(valid.jobs[0].out_syncs[0].handle, kBadHandle), ENOENT);
}

TEST_F(Submit, AnotherClientsHandles) {
  const Client other;
  EXPECT_EQ(other.try_submit({job()}), ENOENT);
  EXPECT_EQ(other.try_submit({{other.program(), input, output}}), ENOENT);
}

TEST_F(Submit, BadElementSizes) {
  for (std::uint32_t* size :
       {&valid.args.job_size, &valid.args.binding_size, &valid.args.sync_size}) {
    EXPECT_EQ(submit_with(*size, 0), EINVAL);
    EXPECT_EQ(submit_with(*size, *size - 8), EINVAL);
    EXPECT_EQ(submit_with(*size, 4097), EINVAL);
  }
}

TEST_F(Submit, SyncSizeIsIgnoredWithoutSyncs) {
  Submission plain({job()});
  plain.args.sync_size = 0;
  EXPECT_EQ(client.call(DRM_IOCTL_ANE_JOB_SUBMIT, plain.args), 0);
}

TEST_F(Submit, LongerElementsMustEndInZeros) {
  std::vector<drm_ane_job> jobs{valid.raw[0], {}};
  std::vector<drm_ane_binding> bindings{bind(kInputSlot, input), {}, bind(kOutputSlot, output), {}};
  std::vector<drm_ane_sync> syncs{{done, 0, 0}, {}};
  jobs[0].bindings = address_of(bindings.data());
  jobs[0].out_syncs = address_of(syncs.data());
  jobs[0].in_sync_count = 0;
  valid.args.jobs = address_of(jobs.data());
  valid.args.job_size *= 2;
  valid.args.binding_size *= 2;
  valid.args.sync_size *= 2;
  EXPECT_EQ(submit_with(jobs[1].pad, 1), E2BIG);
  EXPECT_EQ(submit_with(bindings[3].pad, 1), E2BIG);
  EXPECT_EQ(submit_with(syncs[1].point, 1), E2BIG);
  ASSERT_EQ(submit(), 0);
  EXPECT_EQ(client.try_wait_sync(done, 0, deadline()), 0);
  EXPECT_EQ(output.read(), kSeed + 1);
}

TEST_F(Submit, NoJobs) { EXPECT_EQ(submit_with(valid.args.job_count, 0), EINVAL); }

TEST_F(Submit, TooManyJobs) {
  EXPECT_EQ(client.try_submit(std::vector(client.info().max_submit_jobs + 1, job())), E2BIG);
  EXPECT_EQ(submit_with(valid.args.job_count, UINT32_MAX), E2BIG);
}

TEST_F(Submit, TooManySyncs) {
  Job full = valid.jobs[0];
  full.in_syncs.resize(client.info().max_syncs, full.in_syncs[0]);
  full.out_syncs.resize(client.info().max_syncs, full.out_syncs[0]);
  EXPECT_EQ(client.run(full), 0);
  EXPECT_EQ(client.try_submit({Job(full).after(done)}), E2BIG);
  EXPECT_EQ(client.try_submit({Job(full).signals(done)}), E2BIG);
}

TEST_F(Submit, MoreBindingsThanSlots) {
  EXPECT_EQ(submit_with(valid.raw[0].binding_count, UINT32_MAX), EINVAL);
}

TEST_F(Submit, BadSlot) {
  for (const std::uint32_t slot : {0U, kWeightSlot, client.info().slot_count, UINT32_MAX}) {
    EXPECT_EQ(submit_with(bind(slot, input)), EINVAL) << slot;
  }
}

TEST_F(Submit, SlotBoundTwice) { EXPECT_EQ(submit_with(bind(kInputSlot, input)), EINVAL); }

TEST_F(Submit, RebindsAConstant) {
  const std::uint32_t fixed = client.program(maximum(), {bind(kSecondSlot, input)});
  Job rebinding(fixed, input, output);
  rebinding.bindings.push_back(bind(kSecondSlot, input));
  EXPECT_EQ(client.try_submit({rebinding}), EINVAL);
}

TEST_F(Submit, MissingSlot) {
  EXPECT_EQ(client.try_submit({{program, {bind(kInputSlot, input)}}}), EINVAL);
  EXPECT_EQ(client.try_submit({{program, {bind(kOutputSlot, output)}}}), EINVAL);
  EXPECT_EQ(submit_with(valid.raw[0].binding_count, 0), EINVAL);
}

TEST_F(Submit, MisalignedOffset) { EXPECT_EQ(submit_output_at(32), EINVAL); }

TEST_F(Submit, TooLittleAfterTheOffset) {
  for (const std::uint64_t offset :
       {kPage - kTensorBytes + 64, kPage, std::uint64_t{1} << 32, UINT64_MAX - 63}) {
    EXPECT_EQ(submit_output_at(offset), EINVAL) << offset;
  }
  EXPECT_EQ(submit_with(bind(kUnusedSlot, input, kPage)), EINVAL);
}

TEST_F(Submit, QueuesAllOrNone) {
  EXPECT_EQ(client.try_submit({job().signals(done), {kBadHandle, input, output}}), ENOENT);
  EXPECT_EQ(client.try_wait(1, 0), ENOENT);
  EXPECT_EQ(client.try_wait_sync(done, 0, 0), EINVAL) << "the syncobj was given a fence";
  EXPECT_EQ(client.submit({{program, input, client.buffer()}}), 1U);
  EXPECT_EQ(client.status(1), 0);
  EXPECT_TRUE(output.is_zero());
}

TEST_F(Submit, WritesTheTensorAndNothingElse) {
  EXPECT_EQ(client.run(job()), 0);
  EXPECT_EQ(output.read(), kSeed + 1);
  EXPECT_TRUE(output.is_zero(kTensorBytes));
  EXPECT_EQ(input.read(), kSeed);
}

TEST_F(Submit, NeedsNoPrivilege) {
  as_user([] { EXPECT_TRUE(Client().computes()); });
}

TEST_F(Submit, ATensorMayEndWithItsBuffer) {
  constexpr std::uint64_t kLast = kPage - kTensorBytes;
  input.write(20, kLast);
  EXPECT_EQ(
      client.run({program, {bind(kInputSlot, input, kLast), bind(kOutputSlot, output, kLast)}}), 0);
  EXPECT_EQ(output.read(kLast), 21);
}

TEST_F(Submit, OneBufferFillsSeveralSlots) {
  input.write(30, kTensorBytes + 64);
  EXPECT_EQ(client.run({client.program(maximum()),
                        {bind(kInputSlot, input), bind(kSecondSlot, input, kTensorBytes + 64),
                         bind(kOutputSlot, input, 3 * kTensorBytes)}}),
            0);
  EXPECT_EQ(input.read(3 * kTensorBytes), 30);
}

TEST_F(Submit, AnUnusedSlotIsHarmless) {
  ASSERT_EQ(submit_with(bind(kUnusedSlot, client.buffer())), 0);
  EXPECT_EQ(client.status(1), 0);
  EXPECT_EQ(output.read(), kSeed + 1);
}

TEST_F(Submit, IdsRiseFromOneInEachClient) {
  EXPECT_EQ(client.submit({job(), job(), job()}), 1U);
  EXPECT_EQ(client.submit({job()}, DRM_ANE_PRIORITY_LOW), 4U);
  const Session other;
  EXPECT_EQ(other.client.submit({other.job()}), 1U);
}

TEST_F(Submit, AFullBatchRunsAsAChain) {
  const int pairs = static_cast<int>(client.info().max_submit_jobs / 2);
  std::vector<Job> chain;
  for (int i = 0; i < pairs; ++i) chain.insert(chain.end(), {job(), {program, output, input}});
  EXPECT_EQ(client.status(client.submit(chain) + chain.size() - 1), 0);
  EXPECT_EQ(input.read(), kSeed + 2 * pairs);
}

}  // namespace
}  // namespace ane::uapi
