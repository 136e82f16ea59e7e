# SPDX-License-Identifier: MIT
"""ane top, on a staged /proc and /sys. tests/doctor watches the driver itself."""

import json
import os
import subprocess
import unittest
from pathlib import Path

from harness import TOOL, ToolTest

ENGINE = "sys/bus/platform/devices/26bc04000.ane"
NAME = b'\x1b[2J"<b>\n\xff{}%s'


def put(path, contents):
    """At once, since the tool may be reading."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path("draft").write_bytes(os.fsencode(contents))
    os.replace("draft", path)


def client(pid, fd, number, busy_ns, memory="0", driver="ane"):
    put(f"proc/{pid}/fdinfo/{fd}", f"pos:\t0\ndrm-driver:\t{driver}\ndrm-client-id:\t{number}\n"
        f"drm-engine-{driver}:\t{busy_ns} ns\ndrm-total-memory:\t{memory}\n")
    link = Path(f"proc/{pid}/fd/{fd}")
    link.parent.mkdir(exist_ok=True)
    if not link.is_symlink():
        link.symlink_to("/dev/accel/accel0")


class Top(ToolTest):
    def setUp(self):
        super().setUp()
        put(f"{ENGINE}/uevent", "OF_COMPATIBLE_0=apple,t8103-ane\n")
        put(f"{ENGINE}/accel/accel0/dev", "261:0\n")
        put(f"{ENGINE}/ane_stats", "busy_ns 5000\njobs 7\n")
        put("proc/90/comm", NAME + b"\n")
        client(90, 3, 1, 1000, "32 KiB")
        client(90, 4, 2, 2000, "3 MiB")
        client(100, 3, 1, 1000, "32 KiB")  # inherited
        client(200, 3, 3, 500)
        client(300, 3, 4, 500, driver="ivpu")

    def test_clients_count_once_and_names_stay_text(self):
        command = ("top", "--root", ".", "--interval", "0.01")
        first, second = self.report(*command)["processes"]
        self.assertEqual([first[key] for key in ("pid", "clients", "total_busy_ns", "memory")],
                         [90, 2, 3000, (3 << 20) + (32 << 10)])
        self.assertEqual((first["name"], second["pid"]), (NAME.decode(errors="replace"), 200))
        text = self.succeeds(*command).stdout.decode()
        self.assertIn(r'\x1b[2J"<b>\x0a\xff{}%s', text)
        self.assertTrue(text.replace("\n", "").isprintable())

    def test_reports_are_differences(self):
        with subprocess.Popen([TOOL, "top", "--root=.", "--interval=0.02", "-n0", "--json"],
                              stdout=subprocess.PIPE) as top:
            try:
                reports = map(json.loads, top.stdout)
                self.assertEqual(next(reports)["engines"][0]["jobs"], 0)
                client(200, 3, 3, 900)
                report = next(each for each in reports if each["processes"][0]["busy_ns"])
                put(f"{ENGINE}/ane_stats", "busy_ns 5400\njobs 9\n")
                engine = next(each for each in reports if each["engines"][0]["jobs"])["engines"][0]
            finally:
                top.kill()
        busiest = report["processes"][0]
        self.assertEqual((busiest["pid"], busiest["busy_ns"]), (200, 400))
        self.assertAlmostEqual(busiest["busy_percent"], 100 * 400 / report["interval_ns"])
        self.assertEqual((engine["busy_ns"], engine["jobs"]), (400, 2))

    def test_refusals(self):
        self.fails("ane doctor", "top", "--root", "proc")
        self.fails("'absent'", "top", "--root", "absent")
        self.fails("--interval is", "top", "--interval=-1", status=2)


if __name__ == "__main__":
    unittest.main()
