# SPDX-License-Identifier: MIT
"""What ane fw send and ane fw replay do before they need a device."""

import unittest
from pathlib import Path

import vectors as v
from lab import NOTES, LabTest, as_people_save


class Send(LabTest):
    def built(self, *arguments, **options):
        return bytes.fromhex(self.json("send", "-n", *arguments, **options)["command"]["bytes"])

    def test_fields_give_the_known_bytes(self):
        sections = [f"section.{n - 1}.address={v.ADDRESSES[n]} section.{n - 1}.size={len(data)}"
                    for n, data in v.SECTIONS.items()]
        buffers = ["buffer.0.id=5 buffer.1.id=6 buffer[2].id=4 buffer.2.type=output"] + [
            f"buffer.{i}.address=0xf90{i}0000 buffer.{i}.size=0x8000" for i in range(3)]
        for words, expected in [
                (["CONFIG_GET"], v.command(3, 0, 0)), (["3"], v.command(3, 0, 0)),
                (["create-process", "Program = 2"], v.command(0x202, 2, v.NO_ID)),
                (["POWER_DOWN", "status=0xa55a"], v.command(0xb, status=0xa55a)),
                (["CH_PROPERTY_WRITE", "property=performance_mode,value=-1"],
                 v.command(0x1f, 0, 0x10aa, 0xffffffff)),
                (["LOAD_PROGRAM", *sections], v.load_program()),
                (["PROCEDURE_CALL", *buffers], v.call()),
                (["0x777", "0xc:4=9"], v.command(0x777, 0, 9)),
                (["CONFIG_GET", "length=12"], v.command(3, 0))]:
            with self.subTest(words[0]):
                self.assertEqual(self.built(*words), expected)

    def test_raw_bytes(self):
        self.assertEqual(self.built("-x", v.call().hex(" ")), v.call())
        self.assertEqual(self.built("-f", "-", input=v.call()), v.call())
        self.assertEqual(self.built("-f", "-", input=v.call().hex().encode("utf-16")), v.call())

    def test_warnings(self):
        for words, warning in [(["0x02"], "not as the logger index of CONFIG_GET"),
                               (["DSID_SET"], "hangs the firmware if a program is loaded"),
                               (["CONFIG_GET", "length=8"], "usually has 16 bytes")]:
            self.assertIn(warning, self.succeeds("fw", "send", "-n", *words).stderr.decode())
        self.assertEqual(self.succeeds("fw", "send", "-n", "CONFIG_GET").stderr, b"")

    def test_mistakes(self):
        for words, message in [
                ("CONFIG", "no command is called"), ("INFERENCE_CALL", "13.5 has no"),
                ("PROGRAM_EVENT", "goes the other way"), ("0x10000", "from 0 to 65535"),
                ("PRINT_ENABLE on=1", "it takes enable"), ("PRINT_ENABLE 1", "FIELD=VALUE"),
                ("PRINT_ENABLE enable=0x100000000", "from 0 to 4294967295"),
                ("PRINT_ENABLE enable=1 enable=0", "given twice"),
                ("PRINT_ENABLE enable=1 length=8", "beyond the length"),
                ("CH_PROPERTY_WRITE property=fast", "performance mode"),
                ("PROCEDURE_CALL buffer.400.id=1", "8 to 16384 bytes"),
                ("LOAD_PROGRAM section.9.size=1", "from 0 to 8"), ("-x 0000", "this has 2")]:
            with self.subTest(words):
                self.refuses(message, "send", "-n", *words.split(), status=2)


class Scripts(LabTest):
    def test_as_people_save_them(self):
        for name, data in as_people_save((NOTES / "rounding.fw").read_text()).items():
            with self.subTest(name):
                self.assertEqual(self.json("replay", "-n", "-", input=data)["statements"], 30)

    def test_mistakes_name_their_line(self):
        for script, message in [
                ("format 2", "has format '2'"), ("PONG", "no command is called 'PONG'"),
                ("UNLOAD_PROGRAM program=$p", "'$p' has no value"),
                ("write other 00", "no buffer is called 'other'"),
                ("write b+15 0000", "2 bytes do not fit"), ("dump b+16", "from 0 to 15"),
                ("buffer b 1", "already a buffer"), ("buffer c 0x100000000", "4 GiB"),
                ("expect status=0", "right after"), ("PING -> x", "nothing to keep"),
                ("wait CONFIG_GET", "goes the other way"), ("sleep 60001", "from 0 to 60000"),
                ("PING \\\n x=1", "no field 'x'"), ("PING \\", "middle of a statement"),
                ("load b absent.bin", "cannot read"), ("load b a.npy", "limit of 16 bytes"),
                ("raw", "bytes are missing"), ("PING " + "x" * (1 << 20), "may have 1.0 MiB")]:
            with self.subTest(message):
                Path("s.fw").write_text(f"# first\nbuffer b 16\n{script}\n")
                self.refuses(["s.fw: line 3: ", message], "replay", "s.fw")
        self.refuses("nothing to replay", "replay", "-", input=b"# only this\n")
        self.refuses("neither a script nor a trace", "replay", "a.npy")


class Traces(LabTest):
    def script(self, *records):
        text = self.fw("replay", "-n", "-", input=v.trace(*records))
        return text.replace("\\\n  ", "").splitlines()[1:]

    def test_a_run_becomes_a_script(self):
        lines = self.script(*v.ONE_RUN)
        self.assertEqual([line for line in lines if line.split()[0] not in
                          ("buffer", "write", "LOAD_PROGRAM", "PROCEDURE_CALL")], [
            "CONFIG_GET",
            "CREATE_PROCESS program=$program1 -> process1",
            "wait PROGRAM_EVENT cookie=0xadd0 program=$program1 process=$process1 state=started",
            "wait PROGRAM_EVENT cookie=0xadd0 program=$program1 process=$process1 state=finished",
            "TERMINATE_PROCESS program=$program1 process=$process1",
            "UNLOAD_PROGRAM program=$program1",
            "restart"])
        self.assertIn("buffer text_properties1 text-properties tasks=1 size=0x104", lines)
        self.assertIn("write text1+0xf0 " + v.TEXT[0xf0:0x100].hex(" "), lines)
        self.assertNotRegex("\n".join(lines), "address=[^&]")

    def test_odd_commands_keep_their_bytes(self):
        for sent in [v.command(0x777, 0, 0xabcd, status=3), v.command(3, 0, 0, 0, 0),
                     v.command(0x2e, 2, 0, 0, 0, 5, 6), v.command(0, 0)]:
            line, *_ = self.script(v.exchange(sent))
            self.assertEqual(self.json("send", "-n", line)["command"]["bytes"], sent.hex(" "))

    def test_refusals_and_silence_are_expected_again(self):
        self.assertEqual(
            self.script(v.exchange(v.command(0x11), v.command(0x11, status=2)),
                        v.record(v.COMMAND, v.command(3, 0)), v.record(v.STOP, slot=(1, 0, 0)),
                        v.record(v.COMMAND, v.command(6))),
            ["PING", "expect status=2", "raw 00 00 00 00 03 00 00 00 00 00 00 00",
             "expect no-reply", "restart"])

    def test_programs_from_elsewhere_are_left_out(self):
        data = v.trace(v.running(1, 1), v.exchange(v.load_program(), v.load_program(2)),
                       v.loading(3, 3), v.record(v.STOP), v.running(3, 3))
        done = self.succeeds("fw", "replay", "-n", "-", input=data)
        self.assertIn(b"leaving out 3 commands", done.stderr)
        self.assertNotRegex(done.stdout, rb"\n(PROCEDURE_CALL|wait)")

    def test_an_incomplete_one_is_refused(self):
        without_text = v.loading(0, 0).replace(
            v.record(v.SECTION, v.TEXT, (v.ADDRESSES[3], len(v.TEXT), 3)),
            v.record(v.SECTION, b"", (v.ADDRESSES[3], 2 << 20, 3)))
        for data, message in [(v.trace(v.record(v.LOST, slot=(5, 0, 0))), "records were lost"),
                              (v.trace(*v.ONE_RUN)[:-40], "cut short"),
                              (v.trace(without_text), "too large to record")]:
            self.refuses(message, "replay", "-", input=data)


if __name__ == "__main__":
    unittest.main()
