# SPDX-License-Identifier: MIT
"""ane info."""

import errno
import os
import struct
import unittest
from pathlib import Path

from harness import CONTROLS, HOSTILE, A, B, ToolTest, sample


def section(kind, size, *elements):
    data = b"".join(element.ljust(size, b"\xee") for element in elements)
    return struct.pack("<IIQ", kind, size, len(elements)) + data + bytes(-len(data) % 8)


def coredump(version=1):
    """As a later driver might write it: a longer header, longer elements and a new section."""
    header = struct.pack("<8sIIIIiI16sQQQII8x", b"ANECORE", version, 88, 0x8103, 13, -errno.EFAULT,
                         42, b"sixteen\x1b[bytes..", 7, 1000, 2501000, 3, 628)
    return header + b"".join([
        section(99, 3, b"new"),
        section(1, 24, struct.pack("<16sII", b"STATUS", 0x20054, 1)),
        section(2, 24, struct.pack("<IIQ", 0, 0, 0), struct.pack("<IIQ", 1 << 31, 0, 0x18040)),
        section(3, 24, struct.pack("<IIQQ", 4, 1, 0x4000, 0x4000),
                struct.pack("<IIQQ", 5, 2, 0x10000, 0x4000)),
        section(4, 1, *[b"\0"] * 16)])


class Programs(ToolTest):
    def test_json(self):
        report = self.report("info", sample("two-procedures.hwx"))
        self.assertEqual((report["kind"], report["container"], report["generation"]),
                         ("program", "hwx", 13))
        add, net = report["procedures"]
        self.assertEqual((add["name"], add["tasks"], net["name"]), ("add", 1, "net"))
        self.assertLessEqual({"name": "b", "slot": 5, "type": "float16", "shape": [1, 4, 3, 5],
                              "strides": [768, 192, 64, 2]}.items(), add["inputs"][1].items())
        self.assertEqual([bank["slot"] for bank in net["weights"] + net["scratch"]], [1, 3])
        self.assertEqual(self.report("info", sample("add.anec"))["container"], "anec")

    def test_text(self):
        text = self.succeeds("info", sample("add-h14.hwx")).stdout.decode()
        self.assertIn("HWX program for H14 (M2)", text)
        self.assertRegex(text, r"output +6 .* float16 +\(1, 4, 3, 5\) +\(768, 192, 64, 2\) +sum")

    def test_layers(self):
        layers = self.report("info", self.network())["procedures"][0]["layers"]
        self.assertEqual([layer["layer"] for layer in layers], [
            "conv 3x3, 3 to 4, stride 2, pad 1, bias, sparse, ReLU", "copy, activation table",
            "elementwise a + b", "reduce a, mean over H and W"])
        self.assertEqual(layers[2]["flow"],
                         "1x4x4x4 slot 3, 1x4x4x4 slot 3+0x400 -> 1x4x4x4 slot 3+0x800")
        self.assertRegex(self.succeeds("info", "net.hwx").stdout, rb" 3  reduce a, mean.* slot 5\n")
        self.assertNotIn(b"reduce", self.succeeds("info", "net.hwx", "--brief").stdout)
        unknown, = self.report("info", sample("unsized.hwx"))["procedures"][0]["layers"]
        self.assertIn("src1.format", unknown["problem"])

    def test_foreign_files_are_named(self):
        Path("m.mlpackage/Data/com.apple.CoreML").mkdir(parents=True)
        for command in ["info"], ["disasm"], ["check"], ["profile"], ["convert", "-o", "x.anec"]:
            self.fails(["Core ML model", "model.hwx"], *command, "m.mlpackage")
            self.fails("a NumPy array", *command, "a.npy")

    def test_hostile_names_stay_text(self):
        program = sample("hostile.hwx")
        inputs = self.report("info", program)["procedures"][0]["inputs"]
        self.assertEqual([port["name"] for port in inputs],
                         [HOSTILE.decode(errors="replace"), "x" * 1000])
        for output in (self.succeeds("info", program).stdout,
                       self.succeeds("info", program, "--json").stdout,
                       self.fails("expects", "run", program).stderr):
            self.assertNotRegex(output.decode(), CONTROLS)
            self.assertRegex(output.decode(), r"\[2J\\(x0a|n).*\{\}%s")
        self.succeeds("run", program, "-i", "b.npy", HOSTILE + b"=a.npy", "-o", "s.npy")
        self.assert_holds("s.npy", A + B)
        self.assertNotRegex(self.fails("cannot read", "info", "\x1b[2J").stderr.decode(), CONTROLS)

    def test_full_disk_is_a_failure(self):
        with open("/dev/full", "wb") as full:
            self.fails("No space left", "info", sample("add.hwx"), stdout=full)

    def test_a_reader_that_stops_gets_no_message(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.assertEqual(self.fails([], "info", sample("add.hwx"), stdout=writer).stderr, b"")


class Devices(ToolTest):
    def test_the_emulator_is_always_listed(self):
        last = self.report("info")["devices"][-1]
        self.assertEqual((last["kind"], last["generations"]), ("emulator", [13, 14]))
        self.assertIn(b"emulator\n", self.succeeds("info").stdout)
        self.fails("not a Neural Engine", "info", "--device", os.devnull)


class Coredumps(ToolTest):
    def test_fault(self):
        Path("dump").write_bytes(coredump())
        report = self.report("info", "dump")
        self.assertEqual((report["cause"], report["pid"], report["job"], report["stream_size"]),
                         ("fault", 42, 7, 16))
        self.assertEqual([(dart["slot"], dart["offset"]) for dart in report["darts"]],
                         [(None, None), (5, 0x8040)])
        self.assertEqual(report["registers"], [{"name": "STATUS", "offset": 0x20054, "value": 1}])
        text = self.succeeds("info", "dump").stdout.decode()
        for part in "'sixteen\\x1b[bytes..'", "2.500 ms", "32832 bytes into slot 5, past the end":
            self.assertIn(part, text)

    def test_damage(self):
        dump = coredump()
        Path("dump").write_bytes(coredump(version=2))
        self.fails("version 2", "info", "dump")
        for size in 8, 79, 87, 95, 105, 140, len(dump) - 1:
            Path("dump").write_bytes(dump[:size])
            self.fails("damaged", "info", "dump")
        for size, count in (0, 1 << 62), (1 << 31, 1 << 33), (0, 1), (8, 1):
            Path("dump").write_bytes(dump + struct.pack("<IIQ8x", 2, size, count))
            self.fails("damaged", "info", "dump")


if __name__ == "__main__":
    unittest.main()
