# SPDX-License-Identifier: MIT
"""ane fw on the driver. Runs as root in the virtual Mac, which starts with raw access off."""

import json
import os
import re
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from harness import TOOL, A, B, sample
from lab import NOTES, ROOT, LabTest

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
RUN = (TOOL, "run", sample("add-h14.hwx"), "-i", "a.npy", "b.npy", "-o", "sum.npy")
RAW = Path("/sys/module/ane/parameters/fw_raw")
MODEL = Path("/dev/ane-model")


def counter(name):
    return int(re.search(rf"^{name} (\d+)", MODEL.read_text(), re.M)[1])


def commands_in(records):
    return [record["name"] for record in records if record["kind"] == "command"]


class Watching(LabTest):
    def test_only_root_gets_in_and_raw_access_is_off(self):
        os.chmod(".", 0o777)
        self.refuses("fw_raw", "send", "CONFIG_GET")
        self.refuses("fw_raw", "replay", NOTES / "rounding.fw")
        for verb in [["send", "CONFIG_GET"], ["restart"], ["trace", "-o", "t"]]:
            self.refuses("only root", *verb, **NOBODY)

    def test_an_interrupt_saves_the_trace(self):
        with subprocess.Popen([TOOL, "fw", "trace", "--json", "-o", "t"], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watcher:
            self.assertIn("following", watcher.stderr.readline())
            self.assertTrue(self.json("restart")["restarted"])
            watcher.send_signal(signal.SIGINT)
            live = json.loads(watcher.stdout.read())
        self.assertEqual(watcher.returncode, 0)
        self.assertIn("boot", [record["kind"] for record in live["records"]])
        self.assertEqual(self.json("decode", "t", "--strict"), live)

    def test_the_ways_to_end(self):
        self.assertEqual(len(self.json("trace", "-c", "2", "--", *RUN)["records"]), 2)
        self.fw("trace", "--duration", "0.1", "--", "sleep", "1000")
        done = subprocess.run([TOOL, "fw", "trace", "-o", "t", "--", "false"], capture_output=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn(b"'false' failed with status 1", done.stderr)
        self.fw("decode", "t")

    def test_a_crash_shows_in_the_log(self):
        MODEL.write_text("crash tasks=1\n")
        done = subprocess.run([TOOL, "fw", "log", "-o", "log", "--", *RUN], capture_output=True)
        self.assertRegex(done.stdout, b"(?i)assert")
        self.assertEqual(Path("log").read_bytes(), done.stdout)

    def test_extract_starts_a_driver_that_lacked_its_image(self):
        image, = self.json("identify")["images"]
        self.assertTrue(image["file"].startswith(os.environ["ANE_FIRMWARE_DIR"]))
        shutil.move(image["file"], "payload")
        subprocess.run('rmmod ane && insmod "$ANE_MODULE" $ANE_MODULE_PARAMS', shell=True,
                       check=True)
        self.refuses("sudo ane fw extract", "restart")
        self.assertEqual(self.json("extract", "payload", "--allow-unknown")["started"],
                         ["/dev/accel/accel0"])
        self.succeeds(*RUN[1:])
        self.assert_holds("sum.npy", A + B)


class Raw(LabTest):
    def setUp(self):
        super().setUp()
        RAW.write_text("1")
        self.addCleanup(RAW.write_text, "0")

    def test_a_trace_decodes_with_no_unknown_field_and_replays(self):
        self.fw("trace", "-qo", "t", "--", "sh", "-c", '"$0" fw restart && "$0" "$@"', *RUN)
        recorded = self.json("decode", "t", "--strict")["records"]
        self.assertLessEqual({"boot", "command", "reply", "message", "request", "answer",
                              "section"}, {record["kind"] for record in recorded})
        sent = [name for name in commands_in(recorded) if name != "POWER_DOWN"]
        self.assertEqual(sent[-5:], ["LOAD_PROGRAM", "CREATE_PROCESS", "PROCEDURE_CALL",
                                     "TERMINATE_PROCESS", "UNLOAD_PROGRAM"])

        finished = counter("jobs_finished")
        steps = self.json("replay", "t")["steps"]
        self.assertEqual([step["reply"]["name"] for step in steps if "reply" in step], sent)
        calls = sent.count("PROCEDURE_CALL")
        self.assertEqual([step["message"]["fields"]["state"] for step in steps
                          if "message" in step], [0, 1] * calls)
        self.assertGreaterEqual(counter("jobs_finished") - finished, calls)
        self.assertEqual(counter("jobs_faulted"), 0)
        os.remove("sum.npy")
        self.succeeds(*RUN[1:])
        self.assert_holds("sum.npy", A + B)

    def test_the_experiment_goes_as_its_page_says(self):
        blocks = re.findall(r"(?s)```console\n(.*?)```", (NOTES / "experiment.md").read_text())
        runs = re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks))
        self.assertEqual(len(runs), 7)
        for command, shown in runs:
            done = subprocess.run(command, shell=True, cwd=ROOT, text=True, stdout=subprocess.PIPE,
                                  stderr=subprocess.STDOUT)
            lines = [".*".join(re.escape(part.strip()) for part in line.split("..."))
                     for line in shown.splitlines()]
            self.assertRegex(done.stdout, r"(?:.*\n)+? *".join(lines), command)
            self.assertEqual(done.returncode, int("\nane: " in "\n" + shown), command)

    def test_send(self):
        self.fw("send", "PRINT_ENABLE", "enable=1")
        report = self.json("send", "-x", "00000000 06000000", "--listen", "200")
        self.assertEqual(report["reply"]["name"], "BUILDINFO")
        self.assertIn("log", [record["kind"] for record in report["records"]])

    def test_a_hung_firmware_stays_hung_until_it_is_needed(self):
        self.refuses("no reply in 100 ms", "send", "CONFIG_GET", "length=8", "-t", "100")
        self.refuses("ane fw restart", "send", "CONFIG_GET")
        self.succeeds(*RUN[1:])
        self.assertEqual(self.json("send", "CONFIG_GET")["reply"]["fields"]["timer_hz"], 24000000)

    def test_a_script_with_files_and_a_planned_hang(self):
        Path("sub").mkdir()
        Path("sub/my data").write_bytes(b"\1\2\3")
        Path("sub/s.fw").write_bytes("""\
            Buffer b 0x20
            load b+1 "my data"   // beside the script
            send config_get length = 12
            expect no-reply
            restart
            MCACHE_SIZE_GET->size
            MCACHE_SIZE_GET
            expect size=$size, status=0;
            sleep 1
            dump b 5
        """.replace("\n", "\r\n").encode("utf-8-sig"))
        report = self.json("replay", "sub/s.fw", "-t", "300")
        self.assertEqual((report["completed"], report["error"]), (8, None))
        self.assertEqual(report["steps"][-1]["bytes"], "00 01 02 03 00")

    def test_a_script_stops_at_the_first_difference(self):
        for script, message in [
                ("CONFIG_GET\nexpect timer_hz=1", "line 1: timer_hz is 24000000"),
                ("CONFIG_GET\nexpect no-reply", "line 1: the firmware replied"),
                ("buffer b 8\ncheck b+2 0001", "line 2: the byte at b+0x3 is 00, not 01"),
                ("wait USER_EVENT", "line 1: no such message came in 300 ms")]:
            done = self.refuses(message, "replay", "-", "--json", "-t", "300",
                                input=f"{script}\nBUILDINFO".encode())
            self.assertIn(message, json.loads(done.stdout)["error"])
            self.assertNotIn(b"BUILDINFO", done.stdout)


if __name__ == "__main__":
    unittest.main()
