# SPDX-License-Identifier: MIT
"""The Python package, on the emulator or on the driver."""

import asyncio
import contextlib
import copy
import gc
import os
import pickle
import re
import signal
import socket
import threading
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import SHAPE, A, B, sample
from numpy.testing import assert_array_equal

import ane

IN_GUEST = "ANE_VM_SOC" in os.environ


class SessionTest(unittest.TestCase):
    def setUp(self):
        self.add = ane.load(sample("add.hwx"))

    @contextlib.contextmanager
    def held_queue(self):
        """No job ends until the end of the block, or until a call of what this gives."""
        request = ane.Request(self.add.procedure)
        request.write("a", A)
        request.write("b", B)
        if IN_GUEST:
            import fcntl
            import struct
            gate = open("/sys/kernel/debug/sync/sw_sync", "rb")
            fence = bytearray(struct.pack("I32si", 1, b"", 0))
            fcntl.ioctl(gate, 0xC0285700, fence)  # SW_SYNC_IOC_CREATE_FENCE
            fd = struct.unpack("I32si", fence)[2]

            def release():
                fcntl.ioctl(gate, 0x40045701, struct.pack("I", 1))  # SW_SYNC_IOC_INC
        else:
            gate, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            fd = theirs.detach()

            def release():
                gate.send(bytes(4))
        with gate:
            request.after(fd)
            request.submit()
            yield release
            release()
            request.wait()
        os.close(fd)


class Calls(SessionTest):
    def test_by_position_and_by_name(self):
        both = ane.load(sample("two-outputs.hwx"))
        for outputs in both(A, B), both(b=B, a=A), both(A, b=B):
            assert_array_equal(outputs, (A + B, A * B))
        self.assertEqual(list(both.run({"a": A, "b": B})), ["sum", "product@output"])

    def test_each_result_is_its_own_array(self):
        first, second = self.add(A, B), self.add(A, A)
        self.assertEqual((first.dtype, first.shape), (np.float16, SHAPE))
        assert_array_equal([first, second], [A + B, A + A])

    def test_arrays_as_people_have_them(self):
        unaligned = np.frombuffer(b"." + A.astype(np.float32).tobytes(), np.float32, offset=1)
        for a in (A.astype(np.float32), A.astype(">f8"), A.astype(">f2"), A.astype(np.int64), A[0],
                  A.tolist(), np.asfortranarray(A), A[..., ::-1].copy()[..., ::-1],
                  unaligned.reshape(SHAPE)):
            assert_array_equal(self.add(a, np.broadcast_to(3, SHAPE)), A + B)

    def test_float64_is_rounded_once(self):
        total = self.add(np.full(SHAPE, 1 + 2.0**-11 + 2.0**-40), np.zeros(SHAPE))
        assert_array_equal(total, 1 + 2.0**-10)

    def test_overflow_warns_but_infinity_does_not(self):
        with self.assertWarnsRegex(RuntimeWarning, "'b' overflow fp16"):
            self.add(A, np.full(SHAPE, 65520, np.float32))
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            self.add(np.full(SHAPE, np.inf), np.full(SHAPE, 65519.0))

    def test_wrong_inputs(self):
        for kind, text, inputs, named in [
                (TypeError, "no value is given for 'b'", [A], {}),
                (TypeError, "too many", [A, B, B], {}),
                (TypeError, "no input 'c'; the inputs are 'a', 'b'", [A], {"c": B}),
                (TypeError, "twice", [A, B], {"a": A}),
                (TypeError, "real numbers", [A, B * 1j], {}),
                (ValueError, "takes shape (1, 4, 3, 5), not (5, 3, 4, 1)", [A, B.T], {})]:
            with self.assertRaisesRegex(kind, re.escape(text)):
                self.add(*inputs, **named)
        assert_array_equal(self.add(A, B), A + B)

    def test_model_shapes_and_types(self):
        session = ane.load(sample("logical.hwx"))
        self.assertEqual(session.inputs[0].engine_shape, SHAPE)
        total = session(A.reshape(12, 5), B.reshape(12, 5))
        self.assertEqual(total.dtype, np.float32)
        assert_array_equal(total, (A + B).reshape(12, 5))

    def test_names_stay_text(self):
        session = ane.load(sample("hostile.hwx"))
        first, second = (port.name for port in session.inputs)
        self.assertEqual(first.encode(errors="surrogateescape"),
                         b'a="<b>\\\x1b[2J\n\x7f\xc2\x9b\xe2"{}%s')
        assert_array_equal(session.run({second: B, first: A})["sum"], A + B)
        with self.assertRaises(TypeError) as raised:
            session()
        for shown in session, session.inputs, session.procedure, raised.exception:
            self.assertTrue(str(shown).isprintable())


class Loading(SessionTest):
    def test_from_bytes(self):
        assert_array_equal(ane.load(sample("add.anec").read_bytes())(in0=A, in1=B), A + B)

    def test_procedures(self):
        path = sample("two-procedures.hwx")
        self.assertRaisesRegex(ValueError, "'add', 'net'", ane.load, path)
        self.assertEqual(ane.load(path, procedure="net").outputs[0].shape, (1, 4, 1, 1))

    def test_failures(self):
        for kind, status, source in [(FileNotFoundError, ane.Status.NOT_FOUND, "/nonexistent"),
                                     (FileNotFoundError, ane.Status.NOT_FOUND, "/absent.onnx"),
                                     (ane.Error, ane.Status.BAD_PROGRAM, b""),
                                     (ane.Error, ane.Status.BAD_PROGRAM, sample("refused.hwx"))]:
            with self.assertRaises(kind) as raised:
                ane.load(source)
            again = pickle.loads(pickle.dumps(raised.exception))
            self.assertEqual((again.status, str(again)), (status, str(raised.exception)))
        self.assertRaisesRegex(ValueError, "NUL", ane.load, f"{sample('add.hwx')}\0.x")
        self.assertRaisesRegex(ane.Error, "task 0", ane.load, sample("unsized.hwx"), strict=True)
        self.assertRaisesRegex(ane.Error, "not a Neural Engine", ane.Device, "/dev/null")

    def test_statuses_are_those_of_the_header(self):
        header = Path(ane.__file__).parents[2] / "include/ane/runtime.h"
        self.assertEqual(re.findall(r"ANE_ERROR_(\w+) = (\d+)", header.read_text()),
                         [(status.name, str(status.value)) for status in ane.Status])

    def test_devices(self):
        self.assertEqual(self.add.device.name, "/dev/accel/accel0" if IN_GUEST else "emulator")
        self.assertEqual(self.add.device.generation, 13 if IN_GUEST else None)
        if IN_GUEST:
            self.assertEqual(ane.devices(), ["/dev/accel/accel0"])


class Resident(SessionTest):
    def test_outputs_feed_another_session_without_a_wait(self):
        both, threes = ane.load(sample("two-outputs.hwx")), self.add.inputs[1].tensor(B)
        with self.held_queue():
            first = self.add.submit(A, threes)
            second = both.submit(*first.outputs, threes)
        assert_array_equal(second.result(), (A + 6, (A + 3) * 3))

    def test_later_calls_leave_tensors_alone(self):
        a = self.add.inputs[0].tensor(A)
        job = self.add.submit(a, B)
        total, = job.outputs
        job.result()
        self.add(B, B)
        assert_array_equal([np.asarray(a), total.numpy()], [A, A + B])

    def test_outputs_after_the_result(self):
        job = self.add.submit(A, B)
        job.result()
        self.add(B, B)
        assert_array_equal(job.outputs[0].numpy(np.float32), A + B)

    def test_other_layout_is_refused(self):
        row = ane.load(sample("add-row.hwx")).inputs[0].tensor()
        self.assertRaisesRegex(ValueError, "strides", self.add, row, B)

    def test_mapping_has_the_strides_and_outlives_its_tensor(self):
        tensor = self.add.inputs[0].tensor()
        with tensor.map(write=True) as view:
            view[...] = A
        assert_array_equal(self.add(tensor, B), A + B)
        with tensor.map() as view:
            self.assertEqual((view.strides[1:], view.flags.writeable), ((192, 64, 2), False))
        tensor.buffer.close()
        del tensor, self.add
        gc.collect()
        assert_array_equal(view, A)

    def test_buffer_is_shared_by_descriptor(self):
        ours = self.add.inputs[0].tensor(A, shareable=True)
        other = ane.load(sample("add.hwx"), ane.Device())
        self.assertRaisesRegex(ValueError, "another open device", other, ours, B)
        fd = ours.buffer.export()
        theirs = ane.Tensor(other.inputs[0], ane.Buffer.from_fd(other.device, fd))
        os.close(fd)
        assert_array_equal(other(theirs, B), A + B)

    def test_numbers_do_not_wrap(self):
        buffer = ane.Buffer(self.add.device, 1)
        self.assertRaises(ValueError, ane.Buffer, self.add.device, 2**64 + 1)
        for offset in -64, buffer.size:
            self.assertRaises(ValueError, ane.Tensor, self.add.inputs[0], buffer, offset)
            self.assertRaises(ValueError, buffer.map(offset=offset).__enter__)


class Concurrency(SessionTest):
    def test_submit_returns_before_the_job_ends(self):
        with self.held_queue():
            jobs = [self.add.submit(A, B * i) for i in range(4)]
            self.assertFalse(jobs[0].done())
            self.assertRaises(TimeoutError, jobs[0].result, 0.01)
        assert_array_equal([job.result() for job in jobs], [A + B * i for i in range(4)])
        self.assertTrue(jobs[0].done())
        self.assertLess(jobs[0].times().submit_ns, jobs[0].times().end_ns)

    def test_a_blocked_call_lets_other_threads_run(self):
        with self.held_queue() as release:
            a = self.add.inputs[0].tensor(A)
            job = self.add.submit(a, B)
            threading.Timer(0.05, release).start()
            a.write(B)  # one call of libane, which waits for the job
            assert_array_equal(job.result(0), A + B)

    def test_ctrl_c_ends_a_wait(self):
        self.addCleanup(signal.signal, signal.SIGALRM,
                        signal.signal(signal.SIGALRM, signal.default_int_handler))
        with self.held_queue():
            job = self.add.submit(A, B)
            with self.assertRaises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                job.wait()
        assert_array_equal(job.result(), A + B)

    def test_await_leaves_the_loop_free(self):
        async def main(release):
            asyncio.get_running_loop().call_later(0.02, release)
            return await asyncio.gather(*(self.add.submit(A, B * i) for i in range(3)))

        with self.held_queue() as release:
            assert_array_equal(asyncio.run(main(release)), [A + B * i for i in range(3)])

    def test_threads_share_a_session(self):
        with ThreadPoolExecutor(4) as pool:
            totals = list(pool.map(lambda i: self.add(A, B * i), range(40)))
        assert_array_equal(totals, [A + B * i for i in range(40)])

    def test_failure_reaches_the_job_that_uses_its_output(self):
        if IN_GUEST:
            Path("/dev/ane-model").write_text("fault write\n")
        first = (self.add if IN_GUEST else ane.load(sample("unsized.hwx"))).submit(A, B)
        second = self.add.submit(*first.outputs, B)
        statuses = []
        for job in first, second:
            with self.assertRaises(ane.Error) as raised:
                job.result()
            statuses.append(raised.exception.status.name)
        self.assertEqual(statuses, ["DEVICE_FAULT" if IN_GUEST else "UNSUPPORTED", "CANCELLED"])
        self.assertTrue(first.done())
        assert_array_equal(self.add(A, B), A + B)

    def test_child_of_fork_must_load_again(self):
        self.add(A, B)
        if (child := os.fork()) == 0:
            status = 1
            try:
                self.assertRaisesRegex(ane.Error, "after fork", self.add, A, B)
                del self.add
                assert_array_equal(ane.load(sample("add.hwx"))(A, B), A + B)
                status = 0
            finally:
                os._exit(status)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        assert_array_equal(self.add(A, A), A + A)

    def test_closing_in_any_order(self):
        device = ane.Device()
        program = ane.Program(device, sample("add.hwx"))
        session = ane.Session(program.procedure())
        self.assertRaises(TypeError, copy.copy, device)
        program.close()
        device.close()
        self.assertRaisesRegex(ValueError, "closed", ane.Buffer, device, 1)
        assert_array_equal(session(A, B), A + B)
