# SPDX-License-Identifier: MIT
"""The tool on an M2 whose firmware image is missing or wrong. Runs as root in the virtual Mac."""

import os
import subprocess
import unittest
from pathlib import Path

from harness import A, B, ToolTest, sample

ADD = ("run", sample("add-h14.hwx"), "-i", "a.npy", "b.npy", "-o", "s.npy")
CURE = "sudo ane fw extract"
IMAGE, = Path(os.environ["ANE_FIRMWARE_DIR"]).iterdir()
GENERATED = IMAGE.read_bytes()


def reload_driver(*parameters):
    subprocess.run(["rmmod", "-w", "ane"], check=True)
    subprocess.run(["dmesg", "-c"], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["insmod", os.environ["ANE_MODULE"], *parameters], check=True)


def log_lines():
    """The driver's. Debian's kernel adds a line of its own for each file that it cannot find."""
    log = subprocess.run(["dmesg"], check=True, capture_output=True, text=True).stdout
    return [line for line in log.splitlines()
            if ".ane: " in line and "firmware: failed to load" not in line]


class Image(ToolTest):
    def expect_refusal(self, cause):
        for _ in range(2):
            self.fails([IMAGE.name, cause, CURE], *ADD)
        line, = log_lines()
        for text in (IMAGE.name, cause, CURE):
            self.assertIn(text, line)
        self.assertIn("domains_on 0\n", Path("/dev/ane-model").read_text())

    def test_missing_until_it_is_installed(self):
        IMAGE.unlink()
        self.addCleanup(IMAGE.write_bytes, GENERATED)
        reload_driver("unknown_firmware=1")
        self.expect_refusal("missing")
        IMAGE.write_bytes(GENERATED)
        Path("/sys/class/accel/accel0/device/reset").write_text("1")
        self.succeeds(*ADD)
        self.assert_holds("s.npy", A + B)

    def test_unknown(self):
        reload_driver()
        self.expect_refusal("not the image of macOS 13.5")

    def test_damaged_even_with_the_parameter(self):
        IMAGE.write_bytes(GENERATED[:len(GENERATED) // 2])
        self.addCleanup(IMAGE.write_bytes, GENERATED)
        reload_driver("unknown_firmware=1")
        self.expect_refusal("truncated")


if __name__ == "__main__":
    unittest.main()
