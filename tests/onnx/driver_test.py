# SPDX-License-Identifier: MIT
"""The arm64 tool compiles MobileNetV2 in the virtual Mac, and runs it through ane.ko."""

import json
import subprocess
import unittest
from pathlib import Path

import numpy as np

import models
from reference import ModelTest, on_cpu

VM = Path(__file__).resolve().parents[2] / "vm/run"


class ThroughTheDriver(ModelTest):
    def test_mobilenet_v2(self):
        graph = models.mobilenet_v2()
        feeds = graph.feeds()
        arguments = [graph.save(), *self.run_arguments(feeds, 1), "--device=/dev/accel/accel0"]
        subprocess.run([VM, "--soc", "t8103", "--timeout", "900", "--share", Path.cwd(), "--",
                        "sh", "-c", 'ane run --json "$@" > report.json', "sh", *arguments],
                       check=True)
        self.assertEqual(json.loads(Path("report.json").read_text())["device"]["name"],
                         "/dev/accel/accel0")
        self.assert_agree([np.load("out0.npy")], on_cpu("model.onnx", feeds))


if __name__ == "__main__":
    unittest.main()
